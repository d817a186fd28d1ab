package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime/debug"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/klog/v2"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// MayBeQuick reports whether the initializer can run before its object is stored. A clean-up needs a stored finalizer, and a limit the engine's queue.
func (s Spec) MayBeQuick() bool { return s.CleanUp == nil && s.Concurrency >= DefaultConcurrency }

// errEditsStatus gives the function its ordinary turn, which stores status first.
var errEditsStatus = errors.New("an edit of status takes a write of its own")

// Answer calls the function for an object that is not stored, and replaces the request's object with the edited one.
// After an error the object is stored, and the function has its ordinary turn.
func (s Spec) Answer(ctx context.Context, request *admissionv1.AdmissionRequest) (_ *admissionv1.AdmissionResponse, err error) {
	defer func() {
		if r := recover(); r != nil {
			klog.FromContext(ctx).Error(oneLine(fmt.Errorf("%v", r)), "Initializer panicked", "initializer", s.Name, "stack", string(debug.Stack()))
			err = errPanicked
		}
	}()
	call := Call{Namespace: request.Namespace, Name: request.Name, Creator: *request.UserInfo.DeepCopy()}
	if _, typed := request.Object.Object.(metav1.ObjectMetaAccessor); typed && reflect.TypeOf(request.Object.Object) == s.Direct.Type {
		request.Object, err = s.editCopy(ctx, call, request.Object.Object)
	} else {
		request.Object, err = s.editJSON(ctx, call, request.Object)
	}
	rejection, rejected := errors.AsType[*Rejection](err)
	if !rejected {
		return &admissionv1.AdmissionResponse{Allowed: true}, err
	}
	result := metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden}
	if status := apierrors.APIStatus(nil); errors.As(rejection.Reason, &status) {
		result = status.Status()
	}
	result.Message = rejection.Error()
	return &admissionv1.AdmissionResponse{Result: &result}, nil
}

func (s Spec) editCopy(ctx context.Context, call Call, original runtime.Object) (runtime.RawExtension, error) {
	edited := original.DeepCopyObject()
	obj := edited.(metav1.ObjectMetaAccessor).GetObjectMeta()
	if call.UID = obj.GetUID(); obj.GetLabels() == nil {
		obj.SetLabels(map[string]string{})
	}
	if obj.GetAnnotations() == nil {
		obj.SetAnnotations(map[string]string{})
	}
	err := s.Direct.Initialize(ctx, call, edited)
	before, after := reflect.ValueOf(original).Elem(), reflect.ValueOf(edited).Elem()
	if status := value.TypeReflectEntryOf(before.Type()).Fields()["status"]; err == nil && status != nil &&
		!reflect.DeepEqual(status.GetFrom(before).Interface(), status.GetFrom(after).Interface()) {
		err = errEditsStatus
	}
	return runtime.RawExtension{Object: edited}, err
}

func (s Spec) editJSON(ctx context.Context, call Call, original runtime.RawExtension) (runtime.RawExtension, error) {
	document, err := original.MarshalJSON()
	if err != nil {
		return original, err
	}
	content, err := parse(document)
	if err != nil {
		return original, err
	}
	call.UID = content.UID
	edited := &object{}
	if document, err = s.Initialize(ctx, call, content.encode()); err == nil {
		err = json.Unmarshal(document, &edited.fields)
	}
	if err == nil && !content.sameField(edited, "status") {
		err = errEditsStatus
	}
	return runtime.RawExtension{Raw: document}, err
}
