package initializers_test

import (
	"fmt"

	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/plugin/initializers"
)

// The plugin is on by default. Require it, and no administrator can turn it off.
func Example() {
	o := options.NewAdmissionOptions()
	o.RequiredPlugins.Insert(initializers.PluginName)

	o.DisablePlugins = []string{initializers.PluginName}
	fmt.Println(o.Validate())
	// Output: [--disable-admission-plugins names ["Initializers"], which this server requires]
}
