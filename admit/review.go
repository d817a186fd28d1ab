package admit

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/internal/codec/overlay"
)

// review answers one request. Whatever goes wrong is a refusal.
func (w *webhook) review(ctx context.Context, req *admissionv1.AdmissionRequest, scheme *runtime.Scheme) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: req.UID}
	attributes, err := attributesOf(req, scheme)
	if err == nil {
		ctx = request.WithNamespace(request.WithUser(audit.WithAuditContext(ctx), attributes.GetUserInfo()), req.Namespace)
		warnings, event := &warningRecorder{}, audit.AuditContextFrom(ctx)
		// An API server logs a webhook's annotations at this level, so those meant for a more detailed one stay out.
		_ = event.Init(audit.RequestAuditConfig{Level: auditinternal.LevelMetadata}, nil) // fails if the caller has set a level
		err = withoutPanic(ctx, w.name, func() (err error) {
			response.Patch, err = w.admit(warning.WithWarningRecorder(ctx, warnings), attributes, req.Object.Raw, scheme)
			return err
		})
		response.Warnings, response.AuditAnnotations = warnings.recorded(), withoutPrefixes(event.GetEventAnnotations())
	}
	if err != nil {
		// The API server adds the webhook's name to the message.
		status, ok := statusToKeep(err)
		if !ok {
			status = refusal(w.name, attributes, err).ErrStatus
		}
		response.Result = &status
		return response
	}
	response.Allowed = true
	if response.Patch != nil {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// admit runs the webhook's phase, and returns what that did to the object as a
// patch of the document that it was decoded from.
func (w *webhook) admit(ctx context.Context, a admission.Attributes, document []byte, scheme *runtime.Scheme) ([]byte, error) {
	run := func() error { return w.run(ctx, a, admission.NewObjectInterfacesFromScheme(scheme)) }
	if w.validating || a.GetObject() == nil {
		return nil, run()
	}
	edited, err := overlay.Track(document, a.GetObject(), run)
	if err != nil {
		return nil, err
	}
	patch, err := diff(document, edited)
	if err != nil || len(patch) == 0 {
		return nil, err
	}
	return json.Marshal(patch)
}

func attributesOf(req *admissionv1.AdmissionRequest, scheme *runtime.Scheme) (admission.Attributes, error) {
	kind, operation := schema.GroupVersionKind(req.Kind), admission.Operation(req.Operation)
	if !slices.Contains(allOperations, operation) {
		return nil, apierrors.NewBadRequest("the review's operation is not CREATE, UPDATE, DELETE or CONNECT")
	}
	obj, objErr := decodeObject(req.Object.Raw, kind, scheme)
	old, oldErr := decodeObject(req.OldObject.Raw, kind, scheme)
	options, optionsErr := decodeOptions(req.Options.Raw, operation)
	if err := errors.Join(objErr, oldErr, optionsErr); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	info := &user.DefaultInfo{Name: req.UserInfo.Username, UID: req.UserInfo.UID, Groups: req.UserInfo.Groups, Extra: map[string][]string{}}
	for key, values := range req.UserInfo.Extra {
		info.Extra[key] = values
	}
	return admission.NewAttributesRecord(obj, old, kind, req.Namespace, req.Name, schema.GroupVersionResource(req.Resource),
		req.SubResource, operation, options, req.DryRun != nil && *req.DryRun, info), nil
}

func decodeObject(document []byte, kind schema.GroupVersionKind, scheme *runtime.Scheme) (runtime.Object, error) {
	if len(document) == 0 {
		return nil, nil
	}
	obj, err := scheme.New(kind)
	if err != nil {
		obj = &unstructured.Unstructured{}
	}
	return obj, unmarshal(document, obj)
}

func decodeOptions(document []byte, operation admission.Operation) (runtime.Object, error) {
	var options runtime.Object
	switch operation {
	case admission.Create:
		options = &metav1.CreateOptions{}
	case admission.Update:
		options = &metav1.UpdateOptions{}
	case admission.Delete:
		options = &metav1.DeleteOptions{}
	}
	if options == nil || len(document) == 0 {
		return options, nil
	}
	return options, unmarshal(document, options)
}

func withoutPrefixes(annotations map[string]string) map[string]string {
	cut := map[string]string{}
	for key, value := range annotations {
		cut[path.Base(key)] = value
	}
	return cut
}

// warningRecorder collects a plugin's warnings.
type warningRecorder struct {
	lock  sync.Mutex
	texts []string
}

func (r *warningRecorder) AddWarning(_, text string) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.texts = append(r.texts, text)
}

func (r *warningRecorder) recorded() []string {
	r.lock.Lock()
	defer r.lock.Unlock()
	return r.texts
}
