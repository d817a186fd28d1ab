// Package plugintest runs table tests of the plugins. Only tests import it.
package plugintest

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/internal/workload"
)

// Namespace is the namespace of every request.
const Namespace = "team"

// Apps is a custom resource with a pod template at spec.template and claims at spec.claims.
var Apps = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "apps"}

// Host is an in-memory cluster.
type Host struct {
	Client    *fake.Clientset
	Informers informers.SharedInformerFactory
	dynamic   *dynamicfake.FakeDynamicClient
}

// NewHost returns a Host that holds the objects of a YAML stream.
func NewHost(t testing.TB, objects string) *Host {
	t.Helper()
	documents, err := manifest.Documents(strings.NewReader(objects))
	testkit.Must(t, err)
	var builtIn, all []runtime.Object
	for _, document := range documents {
		u := &unstructured.Unstructured{}
		testkit.Must(t, u.UnmarshalJSON(document))
		all = append(all, u)
		if obj, err := scheme.Scheme.New(u.GroupVersionKind()); err == nil {
			testkit.Must(t, manifest.Unmarshal(document, &obj))
			builtIn = append(builtIn, obj)
		}
	}
	client := fake.NewSimpleClientset(builtIn...)
	lists := map[schema.GroupVersionResource]string{v1alpha1.PodPresets: "PodPresetList"}
	return &Host{client, informers.NewSharedInformerFactory(client, 0), dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists, all...)}
}

// Plugin initializes the one plugin that register adds. Its caches stay cold until Sync.
func (h *Host) Plugin(register func(*admission.Plugins), config string, more ...admission.PluginInitializer) (admission.Interface, error) {
	shapes, err := workload.NewSet(workload.Shape{Group: Apps.Group, Resource: Apps.Resource, PodTemplate: "spec.template", ClaimTemplates: "spec.claims"})
	if err != nil {
		return nil, err
	}
	generic := initializer.New(h.Client, h.dynamic, h.Informers, nil, nil, nil, nil, nil)
	return initPlugin(register, config, append(admission.PluginInitializers{generic, shapes}, more...))
}

func initPlugin(register func(*admission.Plugins), config string, initializers admission.PluginInitializers) (admission.Interface, error) {
	plugins := admission.NewPlugins()
	register(plugins)
	return plugins.InitPlugin(plugins.Registered()[0], strings.NewReader(config), initializers)
}

// Sync runs the informers until the test ends, and waits for them to load.
func (h *Host) Sync(t testing.TB) {
	h.Informers.Start(t.Context().Done())
	h.Informers.WaitForCacheSync(t.Context().Done())
	t.Cleanup(h.Informers.Shutdown)
}

// RefusesConfig checks that each configuration, a key, stops the plugin with an error that contains its value.
func RefusesConfig(t *testing.T, register func(*admission.Plugins), configs map[string]string) {
	t.Helper()
	for config, want := range configs {
		if _, err := NewHost(t, "").Plugin(register, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("configuration %q: got error %v, want one with %q", config, err, want)
		}
	}
}
