// Package sample is the API of the sample server: workloads.sample.vestibule.dev.
package sample

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/internal/sample/api"
	v1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/sample/api/v1beta1"
	"github.com/vestibule/vestibule/internal/sample/openapi"
	"github.com/vestibule/vestibule/internal/sample/registry"
	"github.com/vestibule/vestibule/standalone"
)

// NewScheme returns a scheme with every version of the sample's types.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(api.AddToScheme(scheme))
	utilruntime.Must(v1.AddToScheme(scheme))
	utilruntime.Must(v1beta1.AddToScheme(scheme))
	metav1.AddToGroupVersion(scheme, metav1.Unversioned)
	utilruntime.Must(scheme.SetVersionPriority(v1.SchemeGroupVersion, v1beta1.SchemeGroupVersion))
	return scheme
}

// API returns the sample's API group.
func API() standalone.API {
	scheme := NewScheme()
	return standalone.API{
		Scheme:         scheme,
		StorageVersion: v1.SchemeGroupVersion,
		OpenAPI:        openapi.Definitions,
		Roles:          roles(),
		NewStorage: func(getter generic.RESTOptionsGetter) (map[string]map[string]rest.Storage, error) {
			resources, err := registry.New(scheme, getter)
			return map[string]map[string]rest.Storage{"v1": resources, "v1beta1": resources}, err
		},
	}
}
