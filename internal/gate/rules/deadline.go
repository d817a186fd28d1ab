package rules

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/outage"
)

// Grace is how long a finalizer can hold a failed or deleted pending object,
// and how long past a deadline the server tries to skip a step.
const Grace = 5 * time.Minute

// Due returns when a [Tick] next does something to the object, which is the zero time for at once. It returns false for never.
func (o Object) Due() (time.Time, bool) {
	s := o.State
	switch {
	case o.Staged != nil && !o.Staged.Ended():
		return o.Staged.Deadline, true
	case s == nil:
		return time.Time{}, !o.Pending() && o.Unreadable == nil && o.Marks.Waits != ""
	case s.Result == nil && o.Deleted == nil && !movesOn(s):
		if withdrawnBy(s, s.Deadline) {
			return s.WithdrawAt, true
		}
		return s.Deadline, true
	case o.Deleted != nil && len(o.Finalizers) > 0 && !slices.ContainsFunc(o.Finalizers, yields):
		return time.Time{}, false
	case o.HeldByInitializer() && len(o.initializersFinalizers()) == len(o.Finalizers):
		return o.Deleted.Add(Grace), true
	}
	return time.Time{}, true
}

// HeldByInitializer reports whether the object is being deleted, and stays until an initializer has cleaned up.
func (o Object) HeldByInitializer() bool {
	return o.Deleted != nil && len(o.initializersFinalizers()) > 0
}

// initializersFinalizers leaves out those that came with the create, whose controllers never saw the object.
// The garbage collector did, so its own stay on a deleted object: without them, it would delete what it is to orphan.
func (o Object) initializersFinalizers() []string {
	return withoutFinalizers(o.Finalizers, func(f string) bool {
		collects := o.Deleted != nil && (f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents)
		return o.State != nil && slices.Contains(o.State.Finalizers, f) && !collects
	})
}

// yields reports whether a finalizer is dropped after [Grace]. However long the garbage collector is away, it must not lose what it is to orphan.
func yields(finalizer string) bool { return finalizer != metav1.FinalizerOrphanDependents }

// Tick is the passing of time.
type Tick struct{}

func (Tick) decide(o Object, now time.Time) (Decision, error) {
	if !o.Pending() {
		return o.tickStaged(now)
	}
	s := o.State
	switch due, ever := o.Due(); {
	case !ever || due.After(now):
		return Leave{Next: o.same()}, nil
	case s.Result == nil && o.Deleted == nil && movesOn(s):
		return Skip{o.same()}, nil
	case s.Result == nil && o.Deleted == nil:
		return o.moveTo(expire(s, now))
	case o.Deleted != nil && len(o.Finalizers) > 0 && !now.Before(o.Deleted.Add(Grace)):
		return Release{o.same(), withoutFinalizers(o.Finalizers, yields)}, nil
	case len(o.initializersFinalizers()) < len(o.Finalizers):
		return Release{o.same(), o.initializersFinalizers()}, nil
	}
	return Delete{o.same()}, nil
}

// expire ends the head's turn. Under Ignore it only marks the step, so that whichever
// replica holds the create learns of the skip even if that reveals the object.
func expire(s *initialization.State, now time.Time) *initialization.State {
	head := s.Pending[0]
	switch {
	case withdrawnBy(s, s.Deadline):
		return withdraw(s)
	case Frozen(s):
		return withChecks(s, lapse(s.Checks, now), now)
	case head.FailurePolicy == admissionregistrationv1.Ignore:
		next := *s
		next.Expired = true
		return &next
	}
	message := fmt.Sprintf("initializer %q did not finish within %ds, so the object is not created", head.Name, head.TimeoutSeconds)
	if s.Message != "" {
		message += "; its last message was: " + s.Message
	}
	return fail(s, timeout(message), initialization.CauseTimedOut)
}

// skip moves past a head that has expired under Ignore, or past checks that have all passed. The token says which step is meant.
func skip(o Object, token string, now time.Time) (*initialization.State, error) {
	s := o.State
	switch {
	case !movesOn(s) || s.Result != nil || o.Deleted != nil || token != s.Token:
		return nil, conflict("the step to skip is over")
	case withdrawnBy(s, now):
		return withdraw(s), nil
	}
	next := *s
	if Frozen(s) { // The step is not done: its checks open again if they have not passed what is revealed.
		next.Pending = nil
		return &next, nil
	}
	finish(&next, 1, s.Pending[1:], true, now)
	return &next, nil
}

// SkipFailed is the error of the update that a [Skip] called for.
type SkipFailed struct {
	Token string
	Err   error
}

func (f SkipFailed) decide(o Object, now time.Time) (Decision, error) {
	s := o.State
	switch {
	case s == nil || s.Token != f.Token || !movesOn(s):
	case apierrors.IsInvalid(f.Err): // Nobody is left who could mend the object.
		status, _ := outage.Refusal(f.Err)
		s = fail(s, status, initialization.CauseDenied)
	case now.Before(s.Deadline.Add(Grace)):
	case Frozen(s):
		s = fail(s, timeout(fmt.Sprintf("its checks passed, but for %v admission could not be asked about the object: %v", Grace, f.Err)), initialization.CauseCheckTimedOut)
	default:
		s = fail(s, timeout(fmt.Sprintf("initializer %q timed out and was to be skipped, but for %v the object could not be checked: %v",
			s.Head(), Grace, f.Err)), initialization.CauseTimedOut)
	}
	return o.moveTo(s)
}

// WaitEnded means that the creator of an object with a generated name has stopped waiting, and will never learn the name.
type WaitEnded struct {
	// Counts is set if the creator is a controller that will be told of the object, and count it. It then goes on.
	Counts bool
}

func (w WaitEnded) decide(o Object, now time.Time) (Decision, error) {
	switch s := o.State; {
	case s == nil || o.Deleted != nil || s.Counted:
		return Leave{Next: o.same()}, nil
	case w.Counts && s.Result == nil && !withdrawnBy(s, now):
		next := *s
		next.Counted, next.WithdrawAt = true, time.Time{}
		return o.moveTo(&next)
	}
	return o.moveTo(withdraw(o.State))
}

// withdrawnBy reports whether the object's name was generated, and its creator has stopped waiting by then.
func withdrawnBy(s *initialization.State, then time.Time) bool {
	return !s.WithdrawAt.IsZero() && !then.Before(s.WithdrawAt)
}

func withdraw(s *initialization.State) *initialization.State {
	return fail(s, timeout(fmt.Sprintf("the wait ended during the turn of %s, and the object is withdrawn because its name was generated; "+
		"for slower work give it a name, or create it with ?%s=true", cmp.Or(Awaited(s.Checks), fmt.Sprintf("initializer %q", s.Head())), initialization.IncludeUninitialized)), initialization.CauseWithdrawn)
}

func timeout(message string) metav1.Status {
	return metav1.Status{Code: http.StatusGatewayTimeout, Reason: metav1.StatusReasonTimeout, Message: message}
}
