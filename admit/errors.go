package admit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/outage"
)

// withoutPanic turns a panic into a 500. What the panic said may be private, so it
// goes only to the log.
func withoutPanic(ctx context.Context, name string, call func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			klog.FromContext(ctx).Error(fmt.Errorf("%v", r), "Admission handler panicked", "handler", name, "stack", string(debug.Stack()))
			err = apierrors.NewInternalError(errors.New("the handler panicked; its log has the details"))
		}
	}()
	return call()
}

// refusal returns the API error for what the named handler returned.
func refusal(name string, a admission.Attributes, err error) *apierrors.StatusError {
	if status, ok := statusToKeep(err); ok {
		status.Status = metav1.StatusFailure
		status.Message = name + ": " + err.Error()
		return &apierrors.StatusError{ErrStatus: status}
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return apierrors.NewTimeoutError(name+": "+err.Error(), 0)
	}
	return apierrors.NewForbidden(a.GetResource().GroupResource(), objectName(a), fmt.Errorf("%s: %w", name, err))
}

// statusToKeep returns the status that the client should get. A wrapped
// one is from a call that the handler made: its outage is worth a retry, but its
// 404 or 409 is not about the client's object.
func statusToKeep(err error) (metav1.Status, bool) {
	var apiErr apierrors.APIStatus
	if !errors.As(err, &apiErr) {
		return metav1.Status{}, false
	}
	status := apiErr.Status()
	_, direct := err.(apierrors.APIStatus) // not wrapped
	return status, status.Code >= http.StatusBadRequest && (direct || outage.Code(status.Code))
}
