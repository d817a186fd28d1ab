package rules

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

// maxRounds is how often a new object's checks may open. Each time after the first takes a change of their definitions or of the object.
const maxRounds = 5

// Admitted is a new or finished object in its final form, with the checks that it needs. Unless all have passed that form, it waits for them.
type Admitted struct {
	// Decision is what would become of it with no check: a [Leave] or [Bypass] of Create, or a [Reveal].
	Decision Decision
	Create   Create
	Needed   []initialization.Check
	Nonce    string
}

func (a Admitted) decide(o Object, now time.Time) (Decision, error) {
	reveal, finished := a.Decision.(Reveal)
	if !finished && len(a.Needed) == 0 {
		return a.Decision, nil
	}
	if !finished && allPassed(a.Needed) {
		checks := open(a.Needed, nil, a.Nonce, now)
		checked, err := recorded("", a.Create.User.GetName(), checks)
		return Commit{Next{Marks: Marks{Checked: checked}}, checks, true}, err
	}
	if !finished {
		s, err := a.Create.begin(nil)
		if err != nil {
			return nil, err
		}
		_, s.Explicit = a.Decision.(Bypass)
		s.Checks = open(a.Needed, nil, a.Nonce, now)
		startChecks(s, now)
		if slices.ContainsFunc(s.Checks, hasFailed) {
			return o.moveTo(withChecks(s, s.Checks, now))
		}
		marks, err := o.marksFor(s)
		return Hold{Next: Next{s, marks}}, err
	}

	next := *reveal.State
	next.Checks = open(a.Needed, next.Checks, a.Nonce, now)
	if allPassed(next.Checks) {
		checked, err := recorded("", next.Creator.Username, next.Checks)
		return Reveal{Next{&next, Marks{Checked: checked}}}, err
	}
	if next.Rounds >= maxRounds {
		return nil, forbidden("its checks have passed %d times, and each time they or its guarded fields were different afterwards", maxRounds)
	}
	startChecks(&next, now)
	return o.moveTo(withChecks(&next, next.Checks, now))
}

func startChecks(s *initialization.State, now time.Time) {
	s.Format, s.Rounds, s.Pending = initialization.Format, s.Rounds+1, []initialization.Step{{Name: initialization.ChecksStep}}
	startHead(s, now)
	s.Deadline = nextDeadline(s.Checks)
}

// Frozen reports whether a pending object has reached its checks. From then on nothing edits it.
func Frozen(s *initialization.State) bool { return s != nil && len(s.Checks) > 0 }

// movesOn reports whether only the server's own update is missing for the head's turn to end.
func movesOn(s *initialization.State) bool { return s.Expired || Frozen(s) && allPassed(s.Checks) }

// withChecks returns s with checks that have moved.
func withChecks(s *initialization.State, checks []initialization.Check, now time.Time) *initialization.State {
	next := *s
	next.Checks, next.Deadline = checks, cmp.Or(nextDeadline(checks), asStored(now))
	status, cause := Failure(checks)
	if status == nil {
		return &next
	}
	failed := fail(&next, *status, cause.Type)
	failed.Result.Details.Causes = []metav1.StatusCause{cause}
	return failed
}
