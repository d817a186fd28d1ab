package options

import (
	"k8s.io/apiserver/pkg/admission"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/featuregate"

	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/internal/hostapi/policies"
)

// applyHost prepares the informers through which the enabled plugins watch the host, and the checks that wait for it.
// It must run before anything else asks the factory for them. Its decorators must be given the bare plugins.
func (o *AdmissionOptions) applyHost(c *server.RecommendedConfig, client kubernetes.Interface, dynamicClient dynamic.Interface, gates featuregate.FeatureGate,
) (admission.PluginInitializer, admission.Decorators) {
	informers := hostapi.NewInformers(c.SharedInformerFactory, client)
	for _, plugin := range o.enabledPlugins() {
		if plugin != mutatingpolicy.PluginName || policies.MutatingEnabled(gates) {
			informers.Need(plugin, o.described[plugin].Watches...)
		}
	}
	policyPlugins := policies.New(c.SharedInformerFactory, client.Discovery().RESTClient(), dynamicClient, gates)
	c.AddReadyzChecks(informers.Checks()...)
	c.AddReadyzChecks(&policyPlugins.Readiness)
	addAuthoritiesCheck(&c.Config, client)
	return policyPlugins, admission.Decorators{policyPlugins, informers}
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
