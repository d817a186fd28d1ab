package defaulttolerationseconds_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/defaulttolerationseconds"
)

func ExampleOptions_Register() {
	options, plugins := defaulttolerationseconds.NewOptions(), admission.NewPlugins()
	options.UnreachableSeconds = 60
	options.Register(plugins)
	plugin, err := plugins.InitPlugin(defaulttolerationseconds.PluginName, nil, admission.PluginInitializers{})
	if err != nil {
		panic(err)
	}

	pod, v1 := &corev1.Pod{}, corev1.SchemeGroupVersion
	create := admission.NewAttributesRecord(pod, nil, v1.WithKind("Pod"), "default", "web", v1.WithResource("pods"), "", admission.Create, nil, false, nil)
	if err := plugin.(admission.MutationInterface).Admit(context.Background(), create, nil); err != nil {
		panic(err)
	}
	for _, t := range pod.Spec.Tolerations {
		fmt.Println(t.Key, *t.TolerationSeconds)
	}
	// Output:
	// node.kubernetes.io/not-ready 300
	// node.kubernetes.io/unreachable 60
}
