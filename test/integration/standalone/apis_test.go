package standalone_test

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/testkit"
)

// TestTypedClient shows that the Go types and their CRDs have the same fields.
func TestTypedClient(t *testing.T) {
	scheme := runtime.NewScheme()
	testkit.Must(t, v1alpha1.AddToScheme(scheme))
	config := shared.Admin()
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	typed, err := rest.RESTClientFor(config)
	testkit.Must(t, err)
	createAndList := func(resource, namespace string, obj, list runtime.Object) {
		t.Helper()
		testkit.Must(t, typed.Post().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Param("fieldValidation", metav1.FieldValidationStrict).Body(obj).Do(t.Context()).Error())
		testkit.Must(t, typed.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource).Param("fieldSelector", "metadata.name=typed").Do(t.Context()).Into(list))
	}

	everyField, err := os.ReadFile("../../../internal/configuration/testdata/v1alpha1.yaml")
	testkit.Must(t, err)
	configuration, configurations := &v1alpha1.InitializerConfiguration{}, &v1alpha1.InitializerConfigurationList{}
	testkit.Must(t, yaml.UnmarshalStrict(everyField, configuration))
	configuration.Name, configuration.Initializers[0].Rules[0].APIGroups = "typed", []string{"unserved.example.com"}
	createAndList(v1alpha1.InitializerConfigurations.Resource, "", configuration, configurations)
	testkit.Must(t, typed.Delete().Resource(v1alpha1.InitializerConfigurations.Resource).Name("typed").Do(t.Context()).Error())
	if diff := cmp.Diff(configuration.Initializers, configurations.Items[0].Initializers); diff != "" {
		t.Errorf("the configuration (-sent +listed):\n%s", diff)
	}

	preset, presets := &v1alpha1.PodPreset{ObjectMeta: metav1.ObjectMeta{Name: "typed"}, Spec: v1alpha1.PodPresetSpec{
		Selector:     metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}},
		Env:          []corev1.EnvVar{{Name: "A", Value: "b"}},
		EnvFrom:      []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "env"}}}},
		Volumes:      []corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
		VolumeMounts: []corev1.VolumeMount{{Name: "cache", MountPath: "/cache"}},
	}}, &v1alpha1.PodPresetList{}
	createAndList(v1alpha1.PodPresets.Resource, admin.newNamespace(t), preset, presets)
	if diff := cmp.Diff(preset.Spec, presets.Items[0].Spec); diff != "" {
		t.Errorf("the preset (-sent +listed):\n%s", diff)
	}
}
