// Package reply words the statuses that clients get about pending objects and staged changes.
package reply

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// Object is what a status says about a pending object.
type Object struct {
	Resource        schema.GroupResource
	Namespace, Name string
	UID             types.UID
	ResourceVersion string
	// Head is the initializer whose turn it is, and Message its progress.
	Head, Message string
	// Checks names the open checks, once the head is the step of the checks.
	Checks string
	// AwaitsSubjects is set if a step to come may be a person's.
	AwaitsSubjects bool
}

// About describes obj. The state may be nil.
func About(resource schema.GroupResource, obj metav1.Object, state *initialization.State) Object {
	o := Object{Resource: resource, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), ResourceVersion: obj.GetResourceVersion()}
	o.Head, _ = metadata.Label(obj, initialization.Label)
	if state != nil {
		o.Message, o.Checks, o.AwaitsSubjects = state.Message, rules.Awaited(state.Checks), rules.AwaitsSubjects(state)
		if state.Result != nil {
			o.Message = "it has failed, and is being deleted: " + state.Result.Message
		}
	}
	return o
}

// Uninitialized answers a GET.
func (o Object) Uninitialized(code int) *apierrors.StatusError {
	return o.status(code, initialization.ReasonUninitialized, initialization.CauseUninitialized,
		fmt.Sprintf("%s is not initialized yet: %s; %s", o.title(), o.waiting(), o.howToLook()))
}

// StillWaiting ends a held create whose object goes on.
func (o Object) StillWaiting() *apierrors.StatusError {
	return o.status(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, initialization.CauseUninitialized,
		fmt.Sprintf("%s is stored but not initialized yet: %s. It appears when its steps are done, and the same request, sent again, goes on waiting; %s",
			o.title(), o.waiting(), o.howToLook()))
}

// AlreadyExists answers a second create.
func (o Object) AlreadyExists() *apierrors.StatusError {
	return o.status(http.StatusConflict, metav1.StatusReasonAlreadyExists, initialization.CauseUninitialized,
		fmt.Sprintf("%s already exists and is still initializing: %s; %s", o.title(), o.waiting(), o.howToLook()))
}

// AppliedAgain answers an apply that would otherwise report success for an object that nobody can see.
// It is no 409, on which kubectl advises --force-conflicts, and forced appliers delete the object.
func (o Object) AppliedAgain() *apierrors.StatusError {
	return o.status(http.StatusTooEarly, initialization.ReasonUninitialized, initialization.CauseUninitialized,
		fmt.Sprintf("%s is still initializing: %s. Apply it again when it has appeared, or add ?%s=true to change it now",
			o.title(), o.waiting(), initialization.IncludeUninitialized))
}

// Deleted ends a held create whose object someone deleted.
func (o Object) Deleted() *apierrors.StatusError {
	return o.status(http.StatusConflict, metav1.StatusReasonConflict, initialization.CauseDeleted,
		fmt.Sprintf("%s was deleted while it waited for %s", o.title(), cmp.Or(o.Checks, fmt.Sprintf("initializer %q", o.Head))))
}

// Failed reports the result in a state.
func (o Object) Failed(state *initialization.State) *apierrors.StatusError {
	status := state.Result.DeepCopy()
	status.ResourceVersion = o.ResourceVersion
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	status.Details.Group, status.Details.Name, status.Details.UID = o.Resource.Group, o.Name, o.UID
	if status.Details.Kind == "" {
		status.Details.Kind = o.Resource.Resource
	}
	if rules.Cause(state) == initialization.CauseWithdrawn {
		status.Details.Causes = append(status.Details.Causes, o.cause(initialization.CauseUninitialized))
	}
	return &apierrors.StatusError{ErrStatus: *status}
}

// Refusal words an error of the rules for the writer. It returns any other error, or nil, as it is.
func (o Object) Refusal(err error, kind schema.GroupKind, writer user.Info) error {
	violation, ok := errors.AsType[*rules.Violation](err)
	switch {
	case errors.Is(err, rules.ErrAppliedAgain):
		return o.AppliedAgain()
	case errors.Is(err, rules.ErrClosed):
		return o.Uninitialized(http.StatusTooEarly)
	case errors.Is(err, rules.ErrNotPermitted):
		name := user.Anonymous
		if writer != nil {
			name = writer.GetName()
		}
		return o.status(http.StatusForbidden, metav1.StatusReasonForbidden, initialization.CauseUninitialized,
			fmt.Sprintf("%s is still initializing: %s. Until then, a write needs %s, which user %q lacks", o.title(), o.waiting(), rules.Permission(o.Resource), name))
	case !ok:
		return err
	case violation.Reason == metav1.StatusReasonConflict:
		return apierrors.NewConflict(o.Resource, o.Name, violation)
	case violation.Reason == metav1.StatusReasonForbidden:
		return apierrors.NewForbidden(o.Resource, o.Name, violation)
	}
	return apierrors.NewInvalid(kind, o.Name, field.ErrorList{field.Invalid(violation.Field, field.OmitValueType{}, violation.Message)})
}

func (o Object) title() string { return fmt.Sprintf("%s %q", o.Resource, o.Name) }

func (o Object) waiting() string {
	if o.Checks != "" && o.Message == "" {
		return "it waits for " + o.Checks
	}
	if o.Message != "" {
		return fmt.Sprintf("it waits for initializer %q (%s)", o.Head, o.Message)
	}
	return fmt.Sprintf("it waits for initializer %q", o.Head)
}

func (o Object) howToLook() string {
	where := ""
	if o.Namespace != "" {
		where = " -n " + o.Namespace
	}
	return fmt.Sprintf("to see it, run: kubectl get %s -l %s%s; to see its progress: kubectl vestibule pending %[1]s%[3]s",
		o.Resource, initialization.Label, where)
}

func (o Object) cause(cause metav1.CauseType) metav1.StatusCause {
	return metav1.StatusCause{Type: cause, Field: o.Head, Message: o.waiting()}
}

func (o Object) status(code int, reason metav1.StatusReason, cause metav1.CauseType, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		ListMeta: metav1.ListMeta{ResourceVersion: o.ResourceVersion},
		Status:   metav1.StatusFailure,
		Code:     int32(code), //nolint:gosec // an HTTP status code
		Reason:   reason,
		Message:  message,
		Details: &metav1.StatusDetails{
			Group: o.Resource.Group, Kind: o.Resource.Resource, Name: o.Name, UID: o.UID,
			Causes: []metav1.StatusCause{o.cause(cause)},
		},
	}}
}
