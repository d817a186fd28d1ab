package plugintest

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

	"github.com/vestibule/vestibule/internal/testkit"
)

// Objects is the admission.ObjectInterfaces of Kubernetes' own types.
var Objects = admission.NewObjectInterfacesFromScheme(scheme.Scheme)

// Fixture is what a plugin is given, for a test that brings its own client or authorizer.
type Fixture struct {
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
func (f Fixture) Plugin(t *testing.T, register func(*admission.Plugins)) (admission.Interface, error) {
	t.Helper()
	factory := informers.NewSharedInformerFactory(f.Client, 0)
	generic := initializer.New(f.Client, dynamicfake.NewSimpleDynamicClient(scheme.Scheme, f.Dynamic...), factory, f.Authorizer, nil, nil, t.Context().Done(), nil)
	plugin, err := initPlugin(register, f.Config, append(admission.PluginInitializers{generic}, f.Initializers...))
	(&Host{Informers: factory}).Sync(t)
	return plugin, err
}

// Validate asks the plugin about a request, as a chain would.
func (f Fixture) Validate(t *testing.T, register func(*admission.Plugins), a admission.Attributes) error {
	t.Helper()
	plugin, err := f.Plugin(t, register)
	testkit.Must(t, err)
	return admission.NewChainHandler(plugin).Validate(t.Context(), a, Objects)
}

// WantStatus checks that err is an API error with the code, and mentions each text. Code 0 wants no error.
func WantStatus(t *testing.T, err error, code int32, texts ...string) {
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
