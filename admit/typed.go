package admit

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vestibule/vestibule/internal/codec/overlay"
)

// Func is the business logic of a mutator or a validator. T is any type that
// the object's JSON decodes into: an API type, unstructured.Unstructured, or a
// struct with only the fields of interest.
//
// obj is never nil. It is the object that is being created, updated or deleted,
// or the options of a connection. old is the stored object on an update or a
// delete, and otherwise nil.
type Func[T any] func(ctx context.Context, req *Request, obj, old *T) error

// Mutate returns a mutator whose patch is whatever mutate does to obj. Fields
// that T lacks are kept, also inside list items that were edited or moved.
// Edits to an object that is being deleted are dropped.
//
// To tell zero from absent, T needs a pointer field, as anywhere in Kubernetes.
func Mutate[T any](resource Resource, mutate Func[T]) Mutator {
	resource.validating = false
	return typed[T]{resource, mutate}
}

// Validate returns a validator that refuses a request when validate returns an
// error. Edits to obj are dropped.
func Validate[T any](resource Resource, validate Func[T]) Admitter {
	resource.validating = true
	return typed[T]{resource, validate}
}

type typed[T any] struct {
	resource Resource
	fn       Func[T]
}

func (t typed[T]) Resource() Resource {
	// The patch must fit the whole document, not the part of it that T holds.
	t.resource.ObjectType = &runtime.Unknown{}
	return t.resource
}

func (t typed[T]) Create(ctx context.Context, req *Request, obj runtime.Object) (Patch, error) {
	return t.Update(ctx, req, obj, nil)
}

func (t typed[T]) Connect(ctx context.Context, req *Request, options runtime.Object) (Patch, error) {
	return t.Update(ctx, req, options, nil)
}

func (t typed[T]) Delete(ctx context.Context, req *Request, old runtime.Object) (Patch, error) {
	_, err := t.Update(ctx, req, old, old)
	return nil, err
}

func (t typed[T]) Update(ctx context.Context, req *Request, obj, old runtime.Object) (Patch, error) {
	document, typedObj, err := decodeAs[T](obj)
	if err != nil {
		return nil, err
	}
	_, typedOld, err := decodeAs[T](old)
	if err != nil {
		return nil, err
	}
	call := func() error { return t.fn(ctx, req, typedObj, typedOld) }
	if t.resource.validating {
		return nil, call()
	}
	edited, err := overlay.Track(document, typedObj, call)
	if err != nil {
		return nil, err
	}
	return diff(document, edited)
}

// decodeAs returns obj as JSON and as a T. Nil stays nil.
func decodeAs[T any](obj runtime.Object) (document []byte, typed *T, err error) {
	switch obj := obj.(type) {
	case nil:
		return nil, nil, nil
	case *runtime.Unknown:
		document = obj.Raw
	default:
		if document, err = json.Marshal(obj); err != nil {
			return nil, nil, apierrors.NewInternalError(err)
		}
	}
	typed = new(T)
	return document, typed, unmarshal(document, typed)
}

// unmarshal blames the client for a field of the wrong type: mutators see a
// custom resource before it is checked against its schema.
func unmarshal[P any](document []byte, into P) error {
	if err := utiljson.Unmarshal(document, into); err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("cannot read the object: %v", err))
	}
	return nil
}
