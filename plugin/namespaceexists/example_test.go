package namespaceexists_test

import (
	"fmt"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/namespaceexists"
)

// Package options has registered the plugin already. This adds it to a registry of your own.
func ExampleRegister() {
	plugins := admission.NewPlugins()
	namespaceexists.Register(plugins)
	fmt.Println(plugins.Registered())
	// Output: [NamespaceExists]
}
