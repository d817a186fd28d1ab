package options

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/klog/v2"

	classic "github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/plugin/defaulttolerationseconds"
	"github.com/vestibule/vestibule/plugin/namespaceautoprovision"
	"github.com/vestibule/vestibule/plugin/resourcequota"
	"github.com/vestibule/vestibule/plugin/workload"
)

// catalog holds the settings of the classic plugins.
type catalog struct {
	tolerations *defaulttolerationseconds.Options
	shapes      []workload.Shape
}

// DeclareWorkloads says where the server's types keep their pod spec, claim templates and replica
// count, so that the plugins for Pods and claims work on them too. An administrator declares more
// in the Workloads section of --admission-control-config-file. A faulty shape is reported by Validate.
func (o *AdmissionOptions) DeclareWorkloads(shapes ...workload.Shape) {
	o.catalog.shapes = append(o.catalog.shapes, shapes...)
}

// registerCatalog leaves every classic plugin off, so that adopting the library changes no one's objects.
func (o *AdmissionOptions) registerCatalog() {
	o.catalog.tolerations = defaulttolerationseconds.NewOptions()
	for _, plugin := range classic.Plugins(o.catalog.tolerations) {
		if slices.Contains(o.Plugins.Registered(), plugin.Name) {
			continue // The server has its own.
		}
		plugin.Register(o.Plugins)
		o.DefaultOffPlugins.Insert(plugin.Name)

		index := defaultPlace(o.RecommendedPluginOrder)
		switch plugin.Name {
		case namespaceautoprovision.PluginName:
			index = slices.Index(o.RecommendedPluginOrder, lifecycle.PluginName)
		case resourcequota.PluginName:
			index = len(o.RecommendedPluginOrder)
		}
		o.RecommendedPluginOrder = slices.Insert(o.RecommendedPluginOrder, index, plugin.Name)
	}
}

func (c *catalog) addFlags(flags *pflag.FlagSet) { c.tolerations.AddFlags(flags) }

func (c *catalog) validate() []error {
	if _, err := workload.NewSet(c.shapes...); err != nil {
		return []error{err}
	}
	return nil
}

// applyCatalog returns what the classic plugins need besides the generic plugin initializer.
func (o *AdmissionOptions) applyCatalog(*server.RecommendedConfig) ([]admission.PluginInitializer, error) {
	for _, name := range slices.Concat(o.EnablePlugins, o.DisablePlugins) {
		if current, renamed := classic.Aliases[strings.TrimSpace(name)]; renamed {
			klog.Warningf("The admission plugin %s is now named %s", name, current)
		}
	}
	config, err := classic.ReadConfig(o.ConfigFile, o.Plugins.Registered(), o.catalog.shapes...)
	if err != nil {
		return nil, err
	}
	return []admission.PluginInitializer{config.Workloads}, nil
}

// currentName returns the name that a plugin has today.
func currentName(name string) string { return cmp.Or(classic.Aliases[name], name) }
