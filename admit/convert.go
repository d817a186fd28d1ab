package admit

import (
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
)

// convertTo returns an object that the server holds in the given kind: as JSON, and
// as a new value of objectType's type. Nil stays nil.
func convertTo(held runtime.Object, kind schema.GroupVersionKind, objectType runtime.Object, o admission.ObjectInterfaces) ([]byte, runtime.Object, error) {
	if isNil(held) {
		return nil, nil, nil
	}
	versioned, err := admission.ConvertToGVK(held, kind, o)
	if err != nil {
		return nil, nil, apierrors.NewInternalError(fmt.Errorf("cannot convert the object to %s: %w", kind.GroupVersion(), err))
	}
	document, err := json.Marshal(versioned)
	if err != nil {
		return nil, nil, apierrors.NewInternalError(err)
	}
	var obj runtime.Object
	switch objectType.(type) {
	case *runtime.Unknown:
		return document, &runtime.Unknown{Raw: document, ContentType: runtime.ContentTypeJSON}, nil
	case nil:
		obj = &unstructured.Unstructured{}
	default:
		obj = reflect.New(reflect.TypeOf(objectType).Elem()).Interface().(runtime.Object)
	}
	return document, obj, unmarshal(document, obj)
}

// overwrite replaces an object that the server holds with a document of the
// given kind, defaulted as after a webhook.
func overwrite(document []byte, kind schema.GroupVersionKind, held runtime.Object, o admission.ObjectInterfaces) (err error) {
	var versioned runtime.Object = &unstructured.Unstructured{}
	heldUnstructured, isUnstructured := held.(*unstructured.Unstructured)
	if !isUnstructured {
		if versioned, err = o.GetObjectCreater().New(kind); err != nil {
			return err
		}
	}
	if err := utiljson.Unmarshal(document, versioned); err != nil {
		return err
	}
	if got := versioned.GetObjectKind().GroupVersionKind(); got != kind {
		return fmt.Errorf("its apiVersion and kind were changed to %q and %q", got.GroupVersion(), got.Kind)
	}
	o.GetObjectDefaulter().Default(versioned)

	heldKind := held.GetObjectKind().GroupVersionKind()
	if isUnstructured && heldKind == kind {
		heldUnstructured.Object = versioned.(*unstructured.Unstructured).Object
		return nil
	}
	if err := o.GetObjectConvertor().Convert(versioned, held, nil); err != nil {
		return err
	}
	held.GetObjectKind().SetGroupVersionKind(heldKind)
	return nil
}

// isFinalization reports whether the request does nothing but remove
// finalizers from an object that is being deleted.
func isFinalization(a admission.Attributes) bool {
	if a.GetOperation() != admission.Update || isNil(a.GetObject()) || isNil(a.GetOldObject()) {
		return false
	}
	old, err := meta.Accessor(a.GetOldObject())
	if err != nil || old.GetDeletionTimestamp() == nil {
		return false
	}
	obj, err := meta.Accessor(a.GetObject())
	if err != nil || !sets.New(old.GetFinalizers()...).HasAll(obj.GetFinalizers()...) {
		return false
	}
	return equality.Semantic.DeepEqual(withoutBookkeeping(a.GetObject()), withoutBookkeeping(a.GetOldObject()))
}

// withoutBookkeeping returns a copy of obj, which has metadata, without its finalizers and
// what the server maintains.
func withoutBookkeeping(obj runtime.Object) runtime.Object {
	obj = obj.DeepCopyObject()
	obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	accessor, _ := meta.Accessor(obj)
	accessor.SetFinalizers(nil)
	accessor.SetManagedFields(nil)
	accessor.SetResourceVersion("")
	accessor.SetGeneration(0)
	return obj
}

func isNil(obj runtime.Object) bool {
	value := reflect.ValueOf(obj)
	return !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil()
}
