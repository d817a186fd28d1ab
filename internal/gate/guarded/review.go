package guarded

import (
	"encoding/json"
	"maps"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

// Review returns the review of a write that needs checks and is not stored, with its objects in a version, and without a uid.
func (n *Need) Review(version string) (*admissionv1.AdmissionRequest, error) {
	if request, ok := n.reviews[version]; ok {
		return request, nil
	}
	var objects [2]runtime.Object
	for i, f := range [...]*form{n.before, n.after} {
		if f != nil {
			var err error
			if objects[i], err = f.in(version); err != nil {
				return nil, err
			}
		}
	}
	request, err := ReviewOf(n.write.Resource, n.write.Subresource, rules.UserInfo(n.write.User), objects[0], objects[1])
	if err == nil {
		if n.reviews == nil {
			n.reviews = map[string]*admissionv1.AdmissionRequest{}
		}
		n.reviews[version] = request
	}
	return request, err
}

// ReviewOf returns the review of a write that was sent to a resource. The objects have their kind, and old is nil for a create.
// It leaves out their marks and managed fields.
func ReviewOf(sent schema.GroupVersionResource, subresource string, sender authenticationv1.UserInfo, old, object runtime.Object) (*admissionv1.AdmissionRequest, error) {
	kind := object.GetObjectKind().GroupVersionKind()
	request := &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind(kind), Resource: metav1.GroupVersionResource(sent.GroupResource().WithVersion(kind.Version)),
		RequestKind: new(metav1.GroupVersionKind(kind.GroupKind().WithVersion(sent.Version))), RequestResource: new(metav1.GroupVersionResource(sent)), RequestSubResource: subresource,
		Namespace: metaOf(object).GetNamespace(), Name: metaOf(object).GetName(), UserInfo: sender, DryRun: new(false),
		Operation: admissionv1.Create, Options: runtime.RawExtension{Raw: []byte(`{"apiVersion":"meta.k8s.io/v1","kind":"CreateOptions"}`)},
	}
	var version string
	var err error
	if old != nil {
		request.Operation, request.Options.Raw = admissionv1.Update, []byte(`{"apiVersion":"meta.k8s.io/v1","kind":"UpdateOptions"}`)
		version = metaOf(old).GetResourceVersion()
		if request.OldObject.Raw, err = encodeForReview(old, version); err != nil {
			return nil, err
		}
	}
	request.Object.Raw, err = encodeForReview(object, version)
	return request, err
}

func encodeForReview(object runtime.Object, resourceVersion string) ([]byte, error) {
	object = withOwnMetadata(object)
	dropBookkeeping(metaOf(object))
	metaOf(object).SetResourceVersion(resourceVersion)
	return json.Marshal(object)
}

// withOwnMetadata returns a copy whose metadata can be set. It shares all else.
func withOwnMetadata(object runtime.Object) runtime.Object {
	if custom, ok := object.(*unstructured.Unstructured); ok {
		content := maps.Clone(custom.Object)
		fields, _ := content["metadata"].(document)
		content["metadata"] = maps.Clone(fields)
		return &unstructured.Unstructured{Object: content}
	}
	shallow := reflect.New(reflect.TypeOf(object).Elem())
	shallow.Elem().Set(reflect.ValueOf(object).Elem())
	return shallow.Interface().(runtime.Object)
}
