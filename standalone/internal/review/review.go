// Package review answers questions about identity and access, as kubectl auth asks them.
package review

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// review is a resource that is never stored: a create returns the object with its status filled in.
type review[T runtime.Object] struct {
	name   string
	object T
	answer func(ctx context.Context, requester user.Info, obj T) error
}

func (r review[T]) AddToScheme(scheme *runtime.Scheme, version schema.GroupVersion) {
	store.Register(scheme, version, r.object)
}

func (r review[T]) AddStorage(paths map[string]rest.Storage, _ *runtime.Scheme, _ schema.GroupVersion, _ generic.RESTOptionsGetter) error {
	paths[r.name] = r
	return nil
}

func (r review[T]) New() runtime.Object     { return r.object.DeepCopyObject() }
func (r review[T]) GetSingularName() string { return strings.TrimSuffix(r.name, "s") }
func (review[T]) NamespaceScoped() bool     { return false }
func (review[T]) Destroy()                  {}

func (r review[T]) Create(ctx context.Context, obj runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	requester, ok := request.UserFrom(ctx)
	if !ok {
		return nil, apierrors.NewUnauthorized("the request has no user")
	}
	if err := admit(ctx, obj.DeepCopyObject()); err != nil {
		return nil, err
	}
	return obj, r.answer(ctx, requester, obj.(T))
}
