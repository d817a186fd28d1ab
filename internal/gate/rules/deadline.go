package rules

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

// Grace is how long a finalizer can hold a failed or deleted pending object,
// and how long past a deadline the server tries to skip a step.
const Grace = 5 * time.Minute

// A Chore is what the server itself must do next to a pending object.
type Chore int

const (
	// ChoreExpire ends the head's turn.
	ChoreExpire Chore = iota
	// ChoreSkip moves past a head that has expired under Ignore.
	ChoreSkip
	// ChoreUnfinalize drops the finalizers that [Finalizers] does not keep.
	ChoreUnfinalize
	// ChoreDelete deletes the object.
	ChoreDelete
)

// NextChore returns the server's next chore and when it is due. The zero time is at once.
func NextChore(obj metav1.Object, s *initialization.State) (Chore, time.Time) {
	deleted := obj.GetDeletionTimestamp()
	if s.Result == nil && deleted == nil {
		if s.Expired {
			return ChoreSkip, time.Time{}
		}
		if withdrawnBy(s, s.Deadline) {
			return ChoreExpire, s.WithdrawAt
		}
		return ChoreExpire, s.Deadline
	}
	finalizers := obj.GetFinalizers()
	switch {
	case slices.ContainsFunc(finalizers, func(f string) bool { return slices.Contains(s.Finalizers, f) }):
		return ChoreUnfinalize, time.Time{}
	case deleted != nil && len(finalizers) > 0:
		return ChoreUnfinalize, deleted.Add(Grace)
	}
	return ChoreDelete, time.Time{}
}

// withdrawnBy reports whether the object's name was generated, and its creator has stopped waiting by then.
func withdrawnBy(s *initialization.State, then time.Time) bool {
	return !s.WithdrawAt.IsZero() && !then.Before(s.WithdrawAt)
}

// Finalizers returns those that may still hold a failed or deleted object.
// The ones that came with the create may not: their controllers never saw it.
func Finalizers(obj metav1.Object, s *initialization.State, now time.Time) []string {
	if deleted := obj.GetDeletionTimestamp(); deleted != nil && !now.Before(deleted.Add(Grace)) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return slices.Contains(s.Finalizers, f) })
}

// Expire ends the head's turn. Under Ignore it only marks the step, so that whichever
// replica holds the create learns of the skip even if that reveals the object.
func Expire(s *initialization.State) *initialization.State {
	if withdrawnBy(s, s.Deadline) {
		return Withdraw(s)
	}
	head := s.Pending[0]
	if head.FailurePolicy == admissionregistrationv1.Ignore {
		next := *s
		next.Expired = true
		return &next
	}
	message := fmt.Sprintf("initializer %q did not finish within %ds, so the object is not created", head.Name, head.TimeoutSeconds)
	if s.Message != "" {
		message += "; its last message was: " + s.Message
	}
	return Fail(s, timeout(message), initialization.CauseTimedOut)
}

// Skip moves past a head that has expired under Ignore. The token says which step is meant.
func Skip(s *initialization.State, token string, deleting bool, now time.Time) (*initialization.State, error) {
	if !s.Expired || s.Result != nil || deleting || token != s.Token {
		return nil, conflict("the step to skip is over")
	}
	if withdrawnBy(s, now) {
		return Withdraw(s), nil
	}
	next := *s
	finish(&next, 1, s.Pending[1:], true, now)
	return &next, nil
}

// GiveUp fails an object whose expired step could not be skipped, unless the trouble may still pass.
func GiveUp(s *initialization.State, trouble error, now time.Time) *initialization.State {
	if !s.Expired || now.Before(s.Deadline.Add(Grace)) {
		return s
	}
	return Fail(s, timeout(fmt.Sprintf("initializer %q timed out and was to be skipped, but for %v the object could not be checked: %v",
		s.Head(), Grace, trouble)), initialization.CauseTimedOut)
}

func timeout(message string) metav1.Status {
	return metav1.Status{Code: http.StatusGatewayTimeout, Reason: metav1.StatusReasonTimeout, Message: message}
}

// Denial returns the status with which admission refused an object. It returns false
// if err is an outage, which says nothing about the object, so that the write can be tried again.
func Denial(err error) (metav1.Status, bool) {
	known, ok := err.(apierrors.APIStatus) // The server answers 500 for a wrapped status.
	if !ok {
		return metav1.Status{}, false
	}
	status := known.Status()
	outage := status.Code == 0 || status.Code == http.StatusTooManyRequests || status.Code >= http.StatusInternalServerError ||
		status.Code == http.StatusForbidden && strings.HasSuffix(status.Message, "not yet ready to handle request")
	return status, !outage
}
