package apigroup

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
)

// Subresource returns storage that gets and updates the objects in store under another strategy, as status does.
func Subresource(store *registry.Store, strategy rest.UpdateResetFieldsStrategy) rest.Storage {
	view := *store
	view.UpdateStrategy, view.ResetFieldsStrategy = strategy, strategy
	return subresource{&view}
}

type subresource struct{ updatable }

type updatable interface {
	rest.Patcher
	rest.ResetFieldsStrategy
	rest.TableConvertor
}

// Destroy leaves the storage to the main resource, which shares it.
func (subresource) Destroy() {}

// Update never creates the object, not even for a server-side apply.
func (s subresource) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, create rest.ValidateObjectFunc, update rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions) (runtime.Object, bool, error) {
	return s.updatable.Update(ctx, name, info, create, update, false, options)
}
