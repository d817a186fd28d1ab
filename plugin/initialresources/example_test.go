package initialresources_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/initialresources"
)

// table is a Source that knows one figure for each resource.
type table corev1.ResourceList

func (t table) Usage(_ context.Context, query initialresources.Query) (initialresources.Usage, error) {
	return initialresources.Usage{Value: t[query.Resource], Samples: 100}, nil
}

func ExampleWithSource() {
	// A server passes this to AdmissionOptions.ApplyTo.
	source := initialresources.WithSource(table{corev1.ResourceCPU: resource.MustParse("250m")})

	plugins := admission.NewPlugins()
	initialresources.Register(plugins)
	plugin, err := plugins.InitPlugin(initialresources.PluginName, nil, source)
	if err != nil {
		panic(err)
	}
	pod, v1 := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1"}}}}, corev1.SchemeGroupVersion
	create := admission.NewAttributesRecord(pod, nil, v1.WithKind("Pod"), "default", "web", v1.WithResource("pods"), "", admission.Create, nil, false, nil)
	err = plugin.(admission.MutationInterface).Admit(context.Background(), create, nil)
	fmt.Println(pod.Spec.Containers[0].Resources.Requests.Cpu(), err)
	// Output: 250m <nil>
}
