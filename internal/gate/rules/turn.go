package rules

import (
	"reflect"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// LeaseTime is how long a replica's claim to call a webhook lasts. It is renewed when half has passed.
const LeaseTime = 20 * time.Second

// NewLease returns one that begins now.
func NewLease(replica string, now time.Time) *initialization.Lease {
	return &initialization.Lease{Replica: replica, Until: asStored(now).Add(LeaseTime)}
}

// A Turn is a step that can be answered: the initializer at the head, or a check.
type Turn struct {
	initialization.Step
	// UID is that of its AdmissionReview.
	UID      types.UID
	Deadline time.Time
	IsCheck  bool
	// Open is false for a check that has passed. It can still be rejected.
	Open bool
}

// Pushed reports whether the server calls the turn's answerer, and does not wait to be called.
func (t Turn) Pushed() bool { return t.Open && (t.Webhook != "" || t.IsCheck && len(t.Subjects) == 0) }

// Admits returns why the writer cannot answer for an initializer, or nil.
func (t Turn) Admits(w Writer, namespace string) error {
	if w.mayTake(t.Step, namespace) {
		return nil
	}
	return forbidden("user %q cannot answer for initializer %q, whose subjects are %s", w.User.GetName(), t.Name, ListSubjects(t.Step))
}

// Turns returns the steps that can be answered, whatever the time.
func (o Object) Turns() (turns []Turn) {
	if s := o.State; s != nil && !Frozen(s) && s.Result == nil && o.Deleted == nil && !s.Expired {
		return []Turn{{Step: s.Pending[0], UID: types.UID(s.Token), Deadline: s.Deadline, Open: true}}
	}
	for _, c := range o.checks() {
		turns = append(turns, Turn{Step: c.Step, UID: c.UID, Deadline: c.Deadline, IsCheck: true, Open: isOpen(c)})
	}
	return turns
}

// Turn returns the named step, or the first for no name.
func (o Object) Turn(name string) (Turn, error) {
	turns := o.Turns()
	if len(turns) == 0 {
		return Turn{}, ErrNothingWaits
	}
	names := make([]string, len(turns))
	for i, turn := range turns {
		if names[i] = turn.Name; name == "" || name == turn.Name {
			return turn, nil
		}
	}
	return Turn{}, conflict("it does not wait for %q, but for %s", plaintext.Cut(name, 100), strings.Join(names, ", "))
}

// Requester returns who asked for the create or the change that waits.
func (o Object) Requester() authenticationv1.UserInfo {
	switch {
	case o.State != nil:
		return o.State.Creator
	case o.Staged != nil:
		return o.Staged.Sender
	}
	return authenticationv1.UserInfo{}
}

// checks returns those of the create or the change that waits.
func (o Object) checks() []initialization.Check {
	switch {
	case o.State != nil && o.State.Result == nil && o.Deleted == nil:
		return o.State.Checks
	case o.Staged != nil && !o.Staged.Ended():
		return o.Staged.Checks
	}
	return nil
}

// editCheck stores an edit of one check, which the uid must name.
func (o Object) editCheck(name string, uid types.UID, now time.Time, edit func(*initialization.Check) error) (Decision, error) {
	checks := slices.Clone(o.checks())
	if lapsed := lapse(checks, now); lapsed != nil {
		checks = lapsed
	}
	i := indexOfCheck(checks, name)
	over := slices.ContainsFunc(checks, hasFailed) || o.State != nil && withdrawnBy(o.State, now) || o.Staged != nil && o.Staged.at(now).Ended()
	if i < 0 || checks[i].UID != uid || over {
		return nil, ErrStale
	}
	if err := edit(&checks[i]); err != nil {
		return nil, err
	}
	switch {
	case reflect.DeepEqual(checks, o.checks()):
		return Leave{Next: o.same()}, nil
	case o.State != nil:
		return o.moveTo(withChecks(o.State, checks, now))
	}
	return o.stage(o.Staged.with(checks))
}

// Verdict is an answer to a check.
type Verdict struct {
	Writer
	Step    string
	UID     types.UID
	Allowed bool
	Message string
	// Override passes the check whoever its answerer is.
	Override bool
}

func (v Verdict) decide(o Object, now time.Time) (Decision, error) {
	return o.editCheck(v.Step, v.UID, now, func(c *initialization.Check) error {
		if err := v.authorize(o, c.Step); err != nil {
			return err
		}
		var by []string
		if v.Role == Client {
			by = []string{v.User.GetName()}
		}
		switch {
		case !v.Allowed:
			c.Verdict, c.By = initialization.VerdictRejected, by
		case !isOpen(*c) || !v.Override && slices.Contains(c.By, v.User.GetName()):
			return nil
		case v.Override:
			c.Verdict, c.By = initialization.VerdictOverridden, by
		default:
			if c.By = slices.Concat(c.By, by); v.Role != Client || len(c.By) >= int(c.Approvals) {
				c.Verdict = initialization.VerdictPassed
			}
		}
		if v.Message != "" || v.Role != Client || !v.Allowed {
			c.Message = plaintext.Cut(v.Message, initialization.MaxMessageBytes)
		}
		if !isOpen(*c) {
			c.Ended, c.Caller = asStored(now), nil
		}
		return nil
	})
}

func (v Verdict) authorize(o Object, step initialization.Step) error {
	name := v.User.GetName()
	switch {
	case v.Role != Client && len(step.Subjects) > 0:
		return forbidden("the server cannot answer check %q, whose subjects are %s", step.Name, ListSubjects(step))
	case v.Role != Client:
	case v.Override && !IsAdministrator(v.User):
		return forbidden("user %q cannot override check %q: only the group %s can", name, step.Name, user.SystemPrivilegedGroup)
	case v.Override && (!v.Allowed || strings.TrimSpace(v.Message) == ""):
		return &Violation{metav1.StatusReasonInvalid, "an override is allowed, and gives its reason here", field.NewPath("response", "status", "message")}
	case v.Override:
	case len(step.Subjects) == 0:
		return forbidden("user %q cannot answer check %q, whose answerer the server calls itself", name, step.Name)
	case !isSubject(step, v.User, o.Namespace):
		return forbidden("user %q cannot answer check %q, whose subjects are %s", name, step.Name, ListSubjects(step))
	case name == o.Requester().Username || o.Staged != nil && slices.Contains(o.Staged.Senders, name):
		return forbidden("user %q asked for this, and so cannot answer check %q; someone else of %s must", name, step.Name, ListSubjects(step))
	}
	return nil
}

// Claim asks that a replica be the one to call a turn's answerer. It does nothing while another's lease lasts.
type Claim struct {
	Turn    Turn
	Replica string
	// Trouble, if set, says why the last call gave no answer.
	Trouble string
	// Ends gives up the replica's lease.
	Ends bool
}

func (c Claim) decide(o Object, now time.Time) (Decision, error) {
	edit := func(step *initialization.Step, message *string) {
		held := step.Caller != nil && now.Before(step.Caller.Until)
		switch {
		case held && step.Caller.Replica != c.Replica:
		case c.Ends:
			step.Caller = nil
		case c.Trouble != "":
			*message = plaintext.Cut(c.Trouble, initialization.MaxMessageBytes)
		case !held || step.Caller.Until.Sub(now) <= LeaseTime/2:
			step.Caller = NewLease(c.Replica, now)
		}
	}
	switch turn, err := o.Turn(c.Turn.Name); {
	case err != nil || turn.UID != c.Turn.UID || !turn.Open || !now.Before(turn.Deadline):
		return nil, ErrStale
	case turn.IsCheck:
		return o.editCheck(turn.Name, turn.UID, now, func(check *initialization.Check) error {
			edit(&check.Step, &check.Message)
			return nil
		})
	}
	next := *o.State
	next.Pending = slices.Clone(next.Pending)
	if edit(&next.Pending[0], &next.Message); reflect.DeepEqual(&next, o.State) {
		return Leave{Next: o.same()}, nil
	}
	return o.moveTo(&next)
}
