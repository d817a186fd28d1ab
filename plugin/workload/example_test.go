package workload_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/vestibule/vestibule/plugin/workload"
)

func ExampleTyped() {
	shape := workload.Typed(
		workload.Shape{Group: "apps", Resource: "deployments", PodTemplate: "spec.template", Replicas: "spec.replicas"},
		func(d *appsv1.Deployment) workload.Parts {
			return workload.Parts{PodTemplate: &d.Spec.Template, Replicas: d.Spec.Replicas}
		})

	// A server passes the shape to AdmissionOptions.DeclareWorkloads. This is what its plugins then see.
	parts, known := shape.PartsOf(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(3))}})
	fmt.Println(*parts.Replicas, known)
	// Output: 3 true
}
