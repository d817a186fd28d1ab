package alwayspullimages_test

import (
	"fmt"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/alwayspullimages"
)

// Vestibule's AdmissionOptions has the plugin already. Any other registry takes it like this.
func ExampleRegister() {
	plugins := admission.NewPlugins()
	alwayspullimages.Register(plugins)
	fmt.Println(plugins.Registered())
	// Output: [AlwaysPullImages]
}
