package rules

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/initialization"
)

// A Violation is a write that the rules refuse.
type Violation struct {
	// Reason is Invalid, Conflict or Forbidden.
	Reason  metav1.StatusReason
	Message string
	// Field is what is invalid.
	Field *field.Path
}

func (v *Violation) Error() string { return v.Message }

// The replies to these describe the pending object.
var (
	// ErrNotPermitted refuses a write to a pending object by a user who may not initialize it.
	ErrNotPermitted = errors.New("the user may not initialize the object")
	// ErrClosed refuses a request for a subresource of a pending object.
	ErrClosed = errors.New("the subresource is closed until the object is revealed")
	// ErrAppliedAgain refuses an apply that would otherwise report success for an object that nobody can see.
	ErrAppliedAgain = errors.New("the object is still initializing")
)

// The replies to these describe the staged change.
var (
	// ErrTaken refuses a change while another user's is staged.
	ErrTaken = errors.New("another user's change is staged")
	// ErrSuperseded refuses a held request whose change is staged no more.
	ErrSuperseded = errors.New("the change was replaced")
)

// These refuse a request for a review.
var (
	ErrNothingWaits error = &Violation{Reason: metav1.StatusReasonConflict, Message: "no create or change of it waits for an answer"}
	ErrStale        error = &Violation{Reason: metav1.StatusReasonConflict, Message: "the uid is not that of a step that waits: it has ended, or what it was to review has changed; get the review again"}
)

func invalid(format string, args ...any) error {
	return &Violation{metav1.StatusReasonInvalid, fmt.Sprintf(format, args...), field.NewPath("metadata", "annotations").Key(initialization.Annotation)}
}

func conflict(format string, args ...any) error {
	return &Violation{Reason: metav1.StatusReasonConflict, Message: fmt.Sprintf(format, args...)}
}

func forbidden(format string, args ...any) error {
	return &Violation{Reason: metav1.StatusReasonForbidden, Message: fmt.Sprintf(format, args...)}
}
