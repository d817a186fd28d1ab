package v1alpha1_test

import (
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

func ExampleAddToScheme() {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	var images v1alpha1.InitializerConfiguration
	err := runtime.DecodeInto(serializer.NewCodecFactory(scheme).UniversalDeserializer(), []byte(`
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: images}
initializers:
- name: scan.example.com
  rules: [{apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}]
`), &images)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(images.Initializers[0].Name, images.Initializers[0].Rules[0].Resources)
	// Output: scan.example.com [workloads]
}
