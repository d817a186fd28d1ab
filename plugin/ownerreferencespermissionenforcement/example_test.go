package ownerreferencespermissionenforcement_test

import (
	"fmt"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/ownerreferencespermissionenforcement"
)

// Package options has registered the plugin already. This adds it to a registry of your own.
func ExampleRegister() {
	plugins := admission.NewPlugins()
	ownerreferencespermissionenforcement.Register(plugins)
	fmt.Println(plugins.Registered())
	// Output: [OwnerReferencesPermissionEnforcement]
}
