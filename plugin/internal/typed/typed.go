// Package typed gives a plugin the k8s.io/api form of a request's object, which may arrive as that
// type, as an unstructured object, or as a server's internal version.
package typed

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
)

// Read returns obj as a *T. The result may be obj itself, so it must not be changed.
func Read[T any, P interface {
	*T
	runtime.Object
}](obj runtime.Object, o admission.ObjectInterfaces) (P, error) {
	out := P(new(T))
	switch obj := obj.(type) {
	case P:
		return obj, nil
	case nil:
		return nil, apierrors.NewBadRequest("the request holds no object")
	case runtime.Unstructured:
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.UnstructuredContent(), out); err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("the %s is malformed: %v", obj.GetObjectKind().GroupVersionKind().Kind, err))
		}
		return out, nil
	}
	if err := o.GetObjectConvertor().Convert(obj, out, nil); err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	return out, nil
}
