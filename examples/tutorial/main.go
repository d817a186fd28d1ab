// Command tutorial serves databases, with a plugin and an initializer.
package main

import (
	"embed"
	"log"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/standalone"
)

//go:embed crds.yaml
var crds embed.FS

func main() {
	o := standalone.NewOptions()
	o.CRDs = crds
	o.Admission.Register("DatabaseSize", admit.Plugin(admit.Mutate(databases, defaultSize), admit.Validate(databases, neverShrink)))
	resource := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "databases"}
	o.Admission.AddInitializer(runner.New("provision.example.com", resource, provision))

	o.AddFlags(pflag.CommandLine)
	pflag.Parse()
	if err := o.Run(server.SetupSignalContext()); err != nil {
		log.Fatal(err)
	}
}
