// Package catalog lists the classic admission plugins, for the programs that serve them in-process
// and as a webhook.
package catalog

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"

	"github.com/vestibule/vestibule/plugin/alwayspullimages"
	"github.com/vestibule/vestibule/plugin/defaultstorageclass"
	"github.com/vestibule/vestibule/plugin/defaulttolerationseconds"
	"github.com/vestibule/vestibule/plugin/denyescalatingexec"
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

// Plugin is an entry of the catalogue.
type Plugin struct {
	Name     string
	Register func(*admission.Plugins)
}

// Plugins returns the plugins in the recommended order. The tolerations are read when a chain is built.
func Plugins(tolerations *defaulttolerationseconds.Options) []Plugin {
	return []Plugin{
		{namespaceautoprovision.PluginName, namespaceautoprovision.Register},
		{namespaceexists.PluginName, namespaceexists.Register},
		{securitycontextdeny.PluginName, securitycontextdeny.Register},
		{limitpodhardantiaffinitytopology.PluginName, limitpodhardantiaffinitytopology.Register},
		{initialresources.PluginName, initialresources.Register},
		{podpreset.PluginName, podpreset.Register},
		{limitranger.PluginName, limitranger.Register},
		{noderestriction.PluginName, noderestriction.Register},
		{alwayspullimages.PluginName, alwayspullimages.Register},
		{defaulttolerationseconds.PluginName, tolerations.Register},
		{podtolerationrestriction.PluginName, podtolerationrestriction.Register},
		{denyescalatingexec.PluginName, denyescalatingexec.Register},
		{persistentvolumelabel.PluginName, persistentvolumelabel.Register},
		{defaultstorageclass.PluginName, defaultstorageclass.Register},
		{ownerreferencespermissionenforcement.PluginName, ownerreferencespermissionenforcement.Register},
		{resourcequota.PluginName, resourcequota.Register},
	}
}

// Aliases maps a plugin's former name to its present one.
var Aliases = map[string]string{
	"GenericAdmissionWebhook":  validatingwebhook.PluginName,
	"LimitPodHardAntiAffinity": limitpodhardantiaffinitytopology.PluginName,
}

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

// Watches maps a plugin to the host's resources that it takes from the shared informer factory.
// PodPreset is not here: it brings its own informer, which copes with an absent or forbidden API.
var Watches = map[string][]schema.GroupVersionResource{
	namespaceautoprovision.PluginName:   {namespaces},
	namespaceexists.PluginName:          {namespaces},
	limitranger.PluginName:              {corev1.SchemeGroupVersion.WithResource("limitranges")},
	podtolerationrestriction.PluginName: {namespaces},
	defaultstorageclass.PluginName:      {storagev1.SchemeGroupVersion.WithResource("storageclasses")},
	resourcequota.PluginName:            {corev1.SchemeGroupVersion.WithResource("resourcequotas")},
}
