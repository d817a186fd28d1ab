package v1alpha1_test

import (
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

func ExampleInitializer() {
	text, err := yaml.Marshal(v1alpha1.Initializer{
		Name:  "scan.example.com",
		Rules: []admissionregistrationv1.Rule{{Resources: []string{"workloads"}}},
	})
	if err != nil {
		panic(err)
	}
	fmt.Print(string(text))
	// Output:
	// name: scan.example.com
	// rules:
	// - resources:
	//   - workloads
}
