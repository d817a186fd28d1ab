package options

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/plugin/initializers"
	"github.com/vestibule/vestibule/plugin/workload"
)

// DeclareWorkloads says where the server's types keep their pod spec, claim templates and replica
// count, so that the plugins for Pods and claims work on them too. An administrator declares more
// in the Workloads section of --admission-control-config-file. A faulty shape is reported by Validate.
func (o *AdmissionOptions) DeclareWorkloads(shapes ...workload.Shape) {
	o.shapes = append(o.shapes, shapes...)
}

// registerCatalog adds the plugins that the registry lacks, and returns the recommended order.
// It leaves every classic plugin off, so that adopting the library changes no one's objects.
func (o *AdmissionOptions) registerCatalog() (order []string) {
	registered := sets.New(o.Plugins.Registered()...)
	for _, plugin := range catalog.Plugins() {
		switch has := registered.Has(plugin.Name); {
		case has && plugin.Name == initializers.PluginName:
			o.mistakes = append(o.mistakes, fmt.Errorf("admission plugin %q is registered twice", plugin.Name))
		case has != plugin.Upstream():
			continue // The server has its own plugin of that name, or does without upstream's.
		case !has:
			plugin.Register(o.Plugins, o.pluginFlags)
		}
		if !plugin.OnByDefault {
			o.DefaultOffPlugins.Insert(plugin.Name)
		}
		o.described[plugin.Name] = plugin
		order = append(order, plugin.Name)
	}
	return order
}
