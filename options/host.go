package options

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/featuregate"

	classic "github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/hostapi/policies"
)

// upstreamWatches maps each of upstream's plugins to the host's resources that it takes from the shared informer factory.
var upstreamWatches = map[string][]schema.GroupVersionResource{
	lifecycle.PluginName:         {hostapi.Namespaces},
	mutatingpolicy.PluginName:    {hostapi.Namespaces, hostapi.MutatingPolicies, hostapi.MutatingPolicyBindings},
	mutatingwebhook.PluginName:   {hostapi.Namespaces, hostapi.MutatingWebhooks},
	validatingpolicy.PluginName:  {hostapi.Namespaces, hostapi.ValidatingPolicies, hostapi.ValidatingPolicyBindings},
	validatingwebhook.PluginName: {hostapi.Namespaces, hostapi.ValidatingWebhooks},
}

// applyHost prepares the informers through which the enabled plugins watch the host, and the checks that wait for it.
// It must run before anything else asks the factory for them. Its decorators must be given the bare plugins.
func applyHost(c *server.RecommendedConfig, client kubernetes.Interface, dynamicClient dynamic.Interface, gates featuregate.FeatureGate,
	enabled []string,
) (admission.PluginInitializer, admission.Decorators, error) {
	informers := hostapi.NewInformers(c.SharedInformerFactory, client)
	for _, plugin := range enabled {
		if plugin == mutatingpolicy.PluginName && !policies.MutatingEnabled(gates) {
			continue
		}
		resources, ok := upstreamWatches[plugin]
		if !ok {
			resources = classic.Watches[plugin]
		}
		if err := informers.Need(plugin, resources...); err != nil {
			return nil, nil, err
		}
	}
	policyPlugins := policies.New(c.SharedInformerFactory, client.Discovery().RESTClient(), dynamicClient, gates)
	c.AddReadyzChecks(informers.Checks()...)
	c.AddReadyzChecks(&policyPlugins.Readiness)
	addAuthoritiesCheck(&c.Config, client)
	return policyPlugins, admission.Decorators{policyPlugins, informers}, nil
}

// addAuthoritiesCheck does nothing for a server that accepts no client certificates.
func addAuthoritiesCheck(c *server.Config, client kubernetes.Interface) {
	if c.SecureServing == nil || c.SecureServing.ClientCA == nil {
		return
	}
	var proxy dynamiccertificates.CAContentProvider
	if headers := c.Authentication.RequestHeaderConfig; headers != nil {
		proxy = headers.CAContentProvider
	}
	c.AddReadyzChecks(hostapi.AuthoritiesCheck(client.CoreV1(), proxy, c.SecureServing.ClientCA))
}
