package options

import (
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/plugin/workload"
)

// DeclareWorkloads says where the server's types keep their pod spec, claim templates and replica
// count, so that the plugins for Pods and claims work on them too. An administrator declares more
// in the Workloads section of --admission-control-config-file. A faulty shape is reported by Validate.
func (o *AdmissionOptions) DeclareWorkloads(shapes ...workload.Shape) {
	o.shapes = append(o.shapes, shapes...)
}

// registerCatalog adds the library's plugins to upstream's, and returns the recommended order.
// It leaves every classic plugin off, so that adopting the library changes no one's objects.
func (o *AdmissionOptions) registerCatalog() (order []string) {
	for _, plugin := range catalog.Plugins() {
		if !plugin.Upstream() {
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
