// Package fakehost initializes a plugin against a fake cluster, for table tests.
package fakehost

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// Objects is the admission.ObjectInterfaces of Kubernetes' own types.
var Objects = admission.NewObjectInterfacesFromScheme(scheme.Scheme)

// Host is what a plugin is given.
type Host struct {
	Client     kubernetes.Interface
	Authorizer authorizer.AuthorizerFunc
	// Dynamic is what the dynamic client holds.
	Dynamic []runtime.Object
	// Config is the plugin's configuration file.
	Config string
	// Initializers run after the generic one.
	Initializers admission.PluginInitializers
}

// Plugin returns the one plugin that register registers, with its caches warm.
func (h Host) Plugin(t *testing.T, register func(*admission.Plugins)) (admission.Interface, error) {
	t.Helper()
	plugins := admission.NewPlugins()
	register(plugins)
	factory := informers.NewSharedInformerFactory(h.Client, 0)
	generic := initializer.New(h.Client, dynamicfake.NewSimpleDynamicClient(scheme.Scheme, h.Dynamic...), factory, h.Authorizer, nil, nil, t.Context().Done(), nil)
	plugin, err := plugins.InitPlugin(plugins.Registered()[0], strings.NewReader(h.Config), append(admission.PluginInitializers{generic}, h.Initializers...))
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	t.Cleanup(factory.Shutdown)
	return plugin, err
}

// Validate asks the plugin about a request, as a chain would.
func (h Host) Validate(t *testing.T, register func(*admission.Plugins), a admission.Attributes) error {
	t.Helper()
	plugin, err := h.Plugin(t, register)
	if err != nil {
		t.Fatal(err)
	}
	return admission.NewChainHandler(plugin).Validate(t.Context(), a, Objects)
}

// Parse returns the T that some YAML describes.
func Parse[T any](t *testing.T, text string) *T {
	t.Helper()
	out := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), out); err != nil {
		t.Fatal(err)
	}
	return out
}

// Want checks that err is an API error with the code, and mentions each text. Code 0 wants no error.
func Want(t *testing.T, err error, code int32, texts ...string) {
	t.Helper()
	if code == 0 && err == nil {
		return
	}
	if status, ok := err.(apierrors.APIStatus); !ok || status.Status().Code != code {
		t.Fatalf("error = %v, want code %d", err, code)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("error = %v, want it to mention %q", err, text)
		}
	}
}
