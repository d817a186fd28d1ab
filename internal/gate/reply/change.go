package reply

import (
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// Change is what a status says about a staged change. None of these has the code 409 or 422,
// on which a forced apply deletes the live object.
type Change struct {
	Resource        schema.GroupResource
	Namespace, Name string
	UID             types.UID
	Summary         *initialization.Change
}

// Outcome answers a request whose change has ended, or still waits.
func (c Change) Outcome() *apierrors.StatusError {
	s := c.Summary
	if failure, cause := rules.Failure(s.Checks); failure != nil && s.Outcome != initialization.OutcomeWithdrawn {
		return c.status(failure.Code, failure.Reason, cause, "is not changed: "+failure.Message)
	}
	if s.Ended() {
		return c.superseded(s.Message)
	}
	waiting := "it has passed its checks"
	if s.Outcome == "" {
		waiting = "it waits for " + rules.Awaited(s.Checks)
	}
	err := c.status(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, metav1.StatusCause{Type: initialization.CauseStaged, Message: waiting},
		fmt.Sprintf("is not changed yet. The change is staged, and %s. Once it has passed, send it again, or run: kubectl vestibule resend --wait %s", waiting, c.arguments()))
	if !rules.AwaitsApproval(s.Checks) {
		err.ErrStatus.Details.RetryAfterSeconds = 1
	}
	return err
}

// Replaced answers a held request whose change is staged no more.
func (c Change) Replaced() *apierrors.StatusError {
	return c.superseded("another has taken its place while it waited for its checks")
}

// Deleted answers a request whose object is gone.
func (c Change) Deleted() *apierrors.StatusError {
	return c.superseded("the object was deleted while it waited for its checks")
}

// TooLarge refuses a change that cannot be staged.
func (c Change) TooLarge() *apierrors.StatusError {
	return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
		"%s %q is not changed: the change must wait for checks, and it does not fit in storage together with the object; make either smaller", c.Resource, c.Name))
}

// Refusal words an error of the rules. It returns any other error as it is.
func (c Change) Refusal(err error) error {
	switch {
	case errors.Is(err, rules.ErrSuperseded):
		return c.Replaced()
	case errors.Is(err, rules.ErrTaken):
		whose := "another user"
		if c.Summary != nil {
			whose = fmt.Sprintf("user %q", c.Summary.Requester)
		}
		taken := "a different change by " + whose + " is staged"
		return c.status(http.StatusForbidden, metav1.StatusReasonForbidden, metav1.StatusCause{Type: initialization.CauseStaged, Message: taken},
			fmt.Sprintf("is not changed: %s. Wait for that to end, or run: kubectl vestibule withdraw %s", taken, c.arguments()))
	}
	return Object{Resource: c.Resource, Name: c.Name}.Refusal(err, schema.GroupKind{Group: admissionv1.GroupName, Kind: "AdmissionReview"}, nil)
}

func (c Change) superseded(why string) *apierrors.StatusError {
	return c.status(http.StatusForbidden, metav1.StatusReasonForbidden, metav1.StatusCause{Type: initialization.CauseSuperseded, Message: why},
		"is not changed. The change has ended: "+why)
}

func (c Change) arguments() string {
	if c.Namespace == "" {
		return c.Resource.String() + "/" + c.Name
	}
	return c.Resource.String() + "/" + c.Name + " -n " + c.Namespace
}

func (c Change) status(code int32, reason metav1.StatusReason, cause metav1.StatusCause, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf("%s %q %s", c.Resource, c.Name, message),
		Details: &metav1.StatusDetails{Group: c.Resource.Group, Kind: c.Resource.Resource, Name: c.Name, UID: c.UID, Causes: []metav1.StatusCause{cause}},
	}}
}
