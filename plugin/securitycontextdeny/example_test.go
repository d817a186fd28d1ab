package securitycontextdeny_test

import (
	"fmt"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/securitycontextdeny"
)

// Vestibule's AdmissionOptions has the plugin already. Any other registry takes it like this.
func ExampleRegister() {
	plugins := admission.NewPlugins()
	securitycontextdeny.Register(plugins)
	fmt.Println(plugins.Registered())
	// Output: [SecurityContextDeny]
}
