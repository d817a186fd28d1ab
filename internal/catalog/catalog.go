// Package catalog lists the admission plugins, for the programs that run them in a server or as
// webhooks. To add one, give it a folder under plugin/ with a Descriptor, and a line in [Plugins].
package catalog

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/alwayspullimages"
	"github.com/vestibule/vestibule/plugin/defaultstorageclass"
	"github.com/vestibule/vestibule/plugin/defaulttolerationseconds"
	"github.com/vestibule/vestibule/plugin/denyescalatingexec"
	"github.com/vestibule/vestibule/plugin/initializers"
	"github.com/vestibule/vestibule/plugin/initialresources"
	"github.com/vestibule/vestibule/plugin/limitpodhardantiaffinitytopology"
	"github.com/vestibule/vestibule/plugin/limitranger"
	"github.com/vestibule/vestibule/plugin/namespaceautoprovision"
	"github.com/vestibule/vestibule/plugin/namespaceexists"
	"github.com/vestibule/vestibule/plugin/noderestriction"
	"github.com/vestibule/vestibule/plugin/ownerreferencespermissionenforcement"
	"github.com/vestibule/vestibule/plugin/persistentvolumelabel"
	"github.com/vestibule/vestibule/plugin/podpreset"
	"github.com/vestibule/vestibule/plugin/podtolerationrestriction"
	"github.com/vestibule/vestibule/plugin/resourcequota"
	"github.com/vestibule/vestibule/plugin/securitycontextdeny"
)

// Plugins returns every plugin in the recommended order, upstream's included.
func Plugins() []descriptor.Descriptor {
	plugins := append(upstream(),
		namespaceautoprovision.Descriptor,
		namespaceexists.Descriptor,
		securitycontextdeny.Descriptor,
		limitpodhardantiaffinitytopology.Descriptor,
		initialresources.Descriptor,
		podpreset.Descriptor,
		limitranger.Descriptor,
		noderestriction.Descriptor,
		alwayspullimages.Descriptor,
		defaulttolerationseconds.Descriptor,
		podtolerationrestriction.Descriptor,
		denyescalatingexec.Descriptor,
		persistentvolumelabel.Descriptor,
		defaultstorageclass.Descriptor,
		ownerreferencespermissionenforcement.Descriptor,
		initializers.Descriptor,
		resourcequota.Descriptor,
	)
	slices.SortStableFunc(plugins, func(a, b descriptor.Descriptor) int { return cmp.Compare(a.Place, b.Place) })
	return plugins
}

// Find returns the plugin that has, or once had, the name. If none has, only Name is set.
func Find(name string) descriptor.Descriptor {
	for _, plugin := range Plugins() {
		if plugin.Name == name || slices.Contains(plugin.Aliases, name) {
			return plugin
		}
	}
	return descriptor.Descriptor{Name: name}
}

// Names reads a flag's list of plugins as people type it: with spaces, a trailing comma or a former name.
func Names(typed []string) sets.Set[string] {
	names := sets.New[string]()
	for _, name := range typed {
		names.Insert(Find(strings.TrimSpace(name)).Name)
	}
	return names.Delete("")
}

// WarnRenamed logs each former name in a flag's list of plugins.
func WarnRenamed(typed []string) {
	for _, name := range typed {
		name = strings.TrimSpace(name)
		if current := Find(name).Name; current != name {
			klog.Warningf("The admission plugin %s is now named %s", name, current)
		}
	}
}
