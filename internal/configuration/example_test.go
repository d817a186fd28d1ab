package configuration_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/configuration"
)

func Example() {
	store, err := configuration.NewStore(configuration.Options{Path: "testdata"})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go store.Run(ctx)

	workloads := schema.GroupVersionResource{Group: "sample.vestibule.dev", Version: "v1", Resource: "workloads"}
	create := admission.NewAttributesRecord(nil, nil, workloads.GroupVersion().WithKind("Workload"), "default", "web", workloads, "", admission.Create, nil, false, nil)
	for _, name := range []string{"scan.example.com", "unknown.example.com"} {
		step, err := store.PolicyFor(ctx, create, nil, name)
		fmt.Println(step.Name, step.TimeoutSeconds, step.FailurePolicy, err)
	}
	// Output:
	// scan.example.com 120 Ignore <nil>
	// unknown.example.com 300 Fail <nil>
}
