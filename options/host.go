package options

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/featuregate"

	classic "github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/hostapi"
)

// upstreamWatches maps each of upstream's plugins to the host's resources that it takes from the shared informer factory.
var upstreamWatches = map[string][]schema.GroupVersionResource{
	lifecycle.PluginName:         {hostapi.Namespaces},
	mutatingpolicy.PluginName:    {hostapi.Namespaces, hostapi.MutatingPolicies, hostapi.MutatingPolicyBindings},
	mutatingwebhook.PluginName:   {hostapi.Namespaces, hostapi.MutatingWebhooks},
	validatingpolicy.PluginName:  {hostapi.Namespaces, hostapi.ValidatingPolicies, hostapi.ValidatingPolicyBindings},
	validatingwebhook.PluginName: {hostapi.Namespaces, hostapi.ValidatingWebhooks},
}

// applyHost prepares the informers through which the enabled plugins watch the host.
// It must run before anything else asks the factory for them.
func applyHost(c *server.RecommendedConfig, client kubernetes.Interface, enabled []string) (admission.Decorators, error) {
	gates := cmp.Or[featuregate.FeatureGate](c.FeatureGate, utilfeature.DefaultFeatureGate)
	informers := hostapi.NewInformers(c.SharedInformerFactory, client)
	for _, plugin := range enabled {
		if plugin == mutatingpolicy.PluginName && !gates.Enabled(features.MutatingAdmissionPolicy) {
			continue
		}
		resources, ok := upstreamWatches[plugin]
		if !ok {
			resources = classic.Watches[plugin]
		}
		if err := informers.Need(plugin, resources...); err != nil {
			return nil, err
		}
	}
	c.AddReadyzChecks(informers.Checks()...)
	return admission.Decorators{informers}, nil
}
