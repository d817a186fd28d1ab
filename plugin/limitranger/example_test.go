package limitranger_test

import (
	"fmt"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/limitranger"
)

// Vestibule's AdmissionOptions has the plugin already. Any other registry takes it like this.
func ExampleRegister() {
	plugins := admission.NewPlugins()
	limitranger.Register(plugins)
	fmt.Println(plugins.Registered())
	// Output: [LimitRanger]
}
