package guarded

import (
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/handlers"

	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

var errNoRequest = errors.New("the write did not pass admission, so it cannot be checked")

// A form is one object, in each version in which it is asked for.
type form struct {
	tracker *tracker.Tracker
	// home is the backend that does not convert, and object is of its type.
	home    *tracker.Backend
	object  runtime.Object
	objects admission.ObjectInterfaces
	// stored is set if the object was decoded from it.
	stored []byte

	versions  map[string]runtime.Object
	documents map[string]document
}

func (f *form) of(object runtime.Object) *form {
	return &form{tracker: f.tracker, home: f.home, objects: f.objects, object: object}
}

// unmarked returns the form without the server's marks. If selectors and conditions saw them, staging a change could end its need for a check.
func (f *form) unmarked() *form {
	if rules.MarksOf(metaOf(f.object)) == (rules.Marks{}) {
		return f
	}
	object := f.object.DeepCopyObject()
	rules.Marks{}.Stamp(metaOf(object))
	return f.of(object)
}

// decoded returns the form that has a stored form.
func (f *form) decoded(data []byte) (*form, error) {
	object, err := f.home.Decode(data)
	other := f.of(object)
	other.stored = data
	return other, err
}

// asStored returns the form that an object of the backend's type would have when it is read back, without the server's bookkeeping.
func (f *form) asStored(b *tracker.Backend, object runtime.Object) (*form, error) {
	object = object.DeepCopyObject()
	obj, err := meta.Accessor(object)
	if err != nil {
		return nil, err
	}
	dropBookkeeping(obj)
	data, err := runtime.Encode(b.Codec, object)
	if err != nil {
		return nil, err
	}
	return f.decoded(data)
}

func dropBookkeeping(obj metav1.Object) {
	rules.Marks{}.Stamp(obj)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
}

// in returns the object in a version, or in the storage version for "". The result may share memory with it.
func (f *form) in(version string) (runtime.Object, error) {
	if object, ok := f.versions[version]; ok {
		return object, nil
	}
	object, err := f.convert(version)
	if err != nil {
		return nil, err
	}
	if f.versions == nil {
		f.versions = map[string]runtime.Object{}
	}
	f.versions[version] = object
	return object, nil
}

func (f *form) convert(version string) (runtime.Object, error) {
	target := f.home.Kind().GroupVersion()
	_, custom := f.object.(runtime.Unstructured)
	switch {
	case custom && (version == "" || version == target.Version):
		return f.object, nil
	case custom:
		other := f.tracker.BackendFor(f.home.Resource.WithVersion(version))
		if other == nil {
			return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("version %s of %s is being replaced; try again", version, f.home.Resource))
		}
		data, err := runtime.Encode(f.home.Codec, f.object)
		if err != nil {
			return nil, err
		}
		return other.Decode(data)
	case f.objects == nil:
		return nil, errNoRequest
	case version != "":
		target = schema.GroupVersion{Group: f.home.Resource.Group, Version: version}
	}
	scope, ok := f.objects.(*handlers.RequestScope)
	if !ok {
		return f.objects.GetObjectConvertor().ConvertToVersion(f.object, target)
	}
	// This convertor copies nothing, and may set the kind of what it is given.
	shallow := reflect.New(reflect.TypeOf(f.object).Elem())
	shallow.Elem().Set(reflect.ValueOf(f.object).Elem())
	return scope.UnsafeConvertor.ConvertToVersion(shallow.Interface().(runtime.Object), target)
}

// document returns the object in a version, without what the server writes by itself.
func (f *form) document(version string) (document, error) {
	if d, ok := f.documents[version]; ok {
		return d, nil
	}
	object, err := f.in(version)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{}
	if u.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject()); err != nil {
		return nil, err
	}
	dropBookkeeping(u)
	u.SetGeneration(0)
	if f.documents == nil {
		f.documents = map[string]document{}
	}
	f.documents[version] = u.Object
	return u.Object, nil
}
