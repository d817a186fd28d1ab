// Package registry stores Workloads.
package registry

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/vestibule/vestibule/initialization/strategy"
	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/server/apigroup"
)

// New returns the storage of workloads and of their subresources, by path.
func New(typer runtime.ObjectTyper, getter generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	workloads := workloadStrategy{typer, names.SimpleNameGenerator}
	initializable := strategy.Wrap(workloads) // An initializer may set spec.class.
	store := &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return &api.Workload{} },
		NewListFunc:               func() runtime.Object { return &api.WorkloadList{} },
		DefaultQualifiedResource:  api.Resource("workloads"),
		SingularQualifiedResource: api.Resource("workload"),
		TableConvertor:            table(),

		CreateStrategy:      initializable,
		UpdateStrategy:      ratcheting{initializable},
		DeleteStrategy:      workloads,
		ResetFieldsStrategy: workloads,
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: getter}); err != nil {
		return nil, err
	}
	return map[string]rest.Storage{
		"workloads":        inAll{store},
		"workloads/scale":  scaleStorage{store},
		"workloads/status": apigroup.Subresource(store, statusStrategy{workloads}),
	}, nil
}

// inAll makes "kubectl get all" list the resource.
type inAll struct{ *genericregistry.Store }

func (inAll) Categories() []string { return []string{"all"} }
