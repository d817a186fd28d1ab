// Package review serves the subresource admissionreview: it words a step as an AdmissionReview, and takes the answer.
package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// maxPatchOperations is the limit that the server has for any JSON patch.
const maxPatchOperations = 10000

// Service belongs to one server.
type Service struct {
	Tracker *tracker.Tracker
	Caller  *selfcall.Caller
	// Answers makes the update by which an initializer answers.
	Answers dynamic.Interface
}

// A Subject is an object as storage has it.
type Subject struct {
	Ref     tracker.Ref
	Backend *tracker.Backend
	Object  runtime.Object
	Meta    metav1.Object
	Stored  rules.Object
}

// Read returns the object under the key, whatever its UID.
func (s *Service) Read(ctx context.Context, resource schema.GroupResource, key string) (*Subject, error) {
	b := s.Tracker.Backend(resource)
	if b == nil {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("the storage of %s is being replaced; try again", resource))
	}
	object := b.New()
	if err := b.Storage.Get(ctx, key, storage.GetOptions{}, object); err != nil {
		return nil, err
	}
	obj, err := meta.Accessor(object)
	if err != nil {
		return nil, err
	}
	return &Subject{Ref: tracker.Ref{Resource: resource, Key: key, UID: obj.GetUID()}, Backend: b, Object: object, Meta: obj, Stored: rules.Read(obj)}, nil
}

// Version returns the one in which the create or the change that waits was sent.
func (s *Subject) Version() string {
	if s.Stored.State != nil {
		return s.Stored.State.Version
	}
	return s.Stored.Staged.Content.Version
}

// Request returns the review of a turn, with its objects in the version.
func (s *Service) Request(subject *Subject, turn rules.Turn, version string) (*admissionv1.AdmissionReview, error) {
	object, err := s.render(subject, subject.Object, version)
	if err != nil {
		return nil, err
	}
	var old runtime.Object
	var subresource string
	if staged := subject.Stored.Staged; staged != nil {
		old, subresource = object, staged.Content.Subresource
		if object, err = s.renderChange(subject, object, version); err != nil {
			return nil, err
		}
	} else if turn.IsCheck {
		rules.DropCleanUp(object)
	}
	request, err := guarded.ReviewOf(subject.Ref.Resource.WithVersion(subject.Version()), subresource, subject.Stored.Requester(), old, object)
	if err != nil {
		return nil, err
	}
	request.UID = turn.UID
	return &admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}, Request: request}, nil
}

// render returns an object of the subject's backend as a GET in the version would, but without its marks.
func (s *Service) render(subject *Subject, object runtime.Object, version string) (*unstructured.Unstructured, error) {
	rendered, err := s.Caller.Render(selfcall.Path(subject.Ref.Resource.WithVersion(version), subject.Meta), &tracker.Outcome{Revealed: object, Backend: subject.Backend})
	if err == nil {
		rules.Marks{}.Stamp(rendered)
	}
	return rendered, err
}

// renderChange returns what the staged change would make of the live object. In the version in which
// it was sent, that has the writes that have gone through since. In another, its fields cannot be told from theirs.
func (s *Service) renderChange(subject *Subject, live *unstructured.Unstructured, version string) (*unstructured.Unstructured, error) {
	content := subject.Stored.Staged.Content
	object, err := subject.Backend.Decode(content.Object)
	if err != nil {
		return nil, err
	}
	staged, err := s.render(subject, object, version)
	if err != nil {
		return nil, err
	}
	changed := staged
	if version == content.Version {
		changed = live.DeepCopy()
		guarded.Rebase(content, staged, changed)
	}
	return changed, nil
}

// An Answer is a response to the review of a step.
type Answer struct {
	rules.Writer
	*admissionv1.AdmissionResponse
	// Version is that of the object to which a patch applies.
	Version  string
	Override bool
	// Later are the passes of the initializers that come next, and share the write.
	Later []*admissionv1.AdmissionResponse
}

// ResultOf returns a response's status, with a message if it has any words.
func ResultOf(response *admissionv1.AdmissionResponse) metav1.Status {
	result := *cmp.Or(response.Result, &metav1.Status{})
	result.Message = cmp.Or(result.Message, string(result.Reason))
	return result
}

// Answer stores the answer to a turn. An error is one of the rules', or is ready for the client.
func (s *Service) Answer(ctx context.Context, subject *Subject, turn rules.Turn, a Answer) error {
	if turn.UID != a.UID {
		return rules.ErrStale
	}
	result := ResultOf(a.AdmissionResponse)
	switch {
	case len(a.Patch) > 0 && turn.IsCheck:
		return invalid("patch", "a check cannot edit the object; only an initializer can")
	case turn.IsCheck:
		_, _, err := s.Tracker.Decide(ctx, subject.Backend, subject.Ref,
			rules.Verdict{Writer: a.Writer, Step: turn.Name, UID: a.UID, Allowed: a.Allowed, Message: result.Message, Override: a.Override})
		return err
	}
	if err := turn.Admits(a.Writer, subject.Stored.Namespace); err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		err := s.answerInitializer(ctx, subject, turn, a, result)
		if apierrors.IsConflict(err) {
			current, readErr := s.Read(ctx, subject.Ref.Resource, subject.Ref.Key)
			if storage.IsNotFound(readErr) || readErr == nil && !slices.ContainsFunc(current.Stored.Turns(), func(t rules.Turn) bool { return t.UID == turn.UID }) {
				return rules.ErrStale
			}
			subject = cmp.Or(current, subject)
		}
		return err
	})
}

// answerInitializer makes the update that the initializer could have made itself, so that its edit passes admission.
func (s *Service) answerInitializer(ctx context.Context, subject *Subject, turn rules.Turn, a Answer, result metav1.Status) error {
	object, err := s.render(subject, subject.Object, a.Version)
	if err != nil {
		return err
	}
	marks := subject.Stored.Marks
	if a.Allowed {
		if object, err = edited(object, append([]*admissionv1.AdmissionResponse{a.AdmissionResponse}, a.Later...)); err != nil {
			return invalid("patch", err.Error())
		}
		marks, err = rules.Finishing(subject.Stored.State, 1+len(a.Later))
	}
	object.SetResourceVersion(subject.Meta.GetResourceVersion())
	if marks.Stamp(object); !a.Allowed {
		err = initialization.Reject(object, turn.Name, &apierrors.StatusError{ErrStatus: result})
	}
	if err != nil {
		return err
	}
	own, cancel := selfcall.Apart(ctx)
	defer cancel()
	_, err = s.Answers.Resource(subject.Ref.Resource.WithVersion(a.Version)).Namespace(subject.Meta.GetNamespace()).
		Update(selfcall.As(own, a.User), object, metav1.UpdateOptions{FieldManager: turn.Name})
	return err
}

// Patched returns an object's JSON with the patch of a response, if that has one.
func Patched(object []byte, response *admissionv1.AdmissionResponse) ([]byte, error) {
	if len(response.Patch) == 0 {
		return object, nil
	}
	if response.PatchType == nil || *response.PatchType != admissionv1.PatchTypeJSONPatch {
		return nil, errors.New("it needs the patchType JSONPatch")
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return nil, err
	}
	if len(patch) > maxPatchOperations {
		return nil, fmt.Errorf("it has %d operations, and the limit is %d", len(patch), maxPatchOperations)
	}
	return patch.Apply(object)
}

func edited(object *unstructured.Unstructured, responses []*admissionv1.AdmissionResponse) (*unstructured.Unstructured, error) {
	object.SetManagedFields(nil) // The review had none, and an answer changes none.
	if !slices.ContainsFunc(responses, func(r *admissionv1.AdmissionResponse) bool { return len(r.Patch) > 0 }) {
		return object, nil
	}
	data, err := object.MarshalJSON()
	for _, response := range responses {
		if err == nil {
			data, err = Patched(data, response)
		}
	}
	next := &unstructured.Unstructured{}
	if err == nil {
		err = next.UnmarshalJSON(data)
	}
	if err == nil && (next.GetName() != object.GetName() || next.GetNamespace() != object.GetNamespace() || next.GetUID() != object.GetUID()) {
		err = errors.New("it changes the object's name, namespace or UID")
	}
	return next, err
}

func invalid(name, message string) error {
	return &rules.Violation{Reason: metav1.StatusReasonInvalid, Message: message, Field: field.NewPath("response", name)}
}
