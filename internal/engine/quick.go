package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// MayBeQuick reports whether the initializer can run before its object is stored. A clean-up needs a stored finalizer, and a limit the engine's queue.
func (s Spec) MayBeQuick() bool { return s.CleanUp == nil && s.Concurrency >= DefaultConcurrency }

// Answer calls the function for an object that is not stored. The response's Patch is the whole edited object.
// After an error the object is stored, and the function has its ordinary turn.
func (s Spec) Answer(ctx context.Context, request *admissionv1.AdmissionRequest) (_ *admissionv1.AdmissionResponse, err error) {
	defer func() {
		if r := recover(); r != nil {
			klog.FromContext(ctx).Error(oneLine(fmt.Errorf("%v", r)), "Initializer panicked", "initializer", s.Name, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	content, err := parse(request.Object.Raw)
	if err != nil {
		return nil, err
	}
	call := Call{Namespace: content.Namespace, Name: content.Name, UID: content.UID, Creator: *request.UserInfo.DeepCopy()}
	document, err := s.Initialize(ctx, call, content.encode())
	if rejection, rejected := errors.AsType[*Rejection](err); rejected {
		result := metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden}
		if status := apierrors.APIStatus(nil); errors.As(rejection.Reason, &status) {
			result = status.Status()
		}
		result.Message = rejection.Error()
		return &admissionv1.AdmissionResponse{Result: &result}, nil
	}
	edited := &object{}
	if err == nil {
		err = json.Unmarshal(document, &edited.fields)
	}
	if err == nil && !content.sameField(edited, "status") {
		err = errors.New("an edit of status takes a write of its own")
	}
	return &admissionv1.AdmissionResponse{Allowed: true, Patch: document}, err
}
