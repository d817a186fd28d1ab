package options

import (
	"slices"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate"
	"github.com/vestibule/vestibule/plugin/initializers"
)

// newGate returns the server's gate. With the plugin off it has no configuration, and only looks after what is pending already.
func (o *AdmissionOptions) newGate(c *server.RecommendedConfig, host *rest.Config, client kubernetes.Interface, enabled []string) (*gate.Gate, error) {
	sources := configuration.Options{Client: client, Informers: c.SharedInformerFactory, Authorizer: c.Authorization.Authorizer}
	if slices.Contains(enabled, initializers.PluginName) {
		sources.Imposed, sources.Path, sources.Host = o.compiledIn.policies, o.InitializerConfig, host
		sources.ImposedChecks, sources.CompiledIn = o.compiledIn.checkPolicies, o.compiledIn.hasCheck
	} else if o.InitializerConfig != "" {
		klog.Background().Info("--initializer-config is not read, because the admission plugin is off", "plugin", initializers.PluginName)
	}
	store, err := configuration.NewStore(sources)
	if err != nil {
		return nil, err
	}
	return gate.New(&c.Config, gate.Settings{
		Configuration:   store,
		Wait:            o.InitializerWait,
		HostTimeout:     o.HostRequestTimeout,
		MaxHeld:         o.MaxHeldCreates,
		GetStatus:       o.PendingGetStatus,
		Observers:       o.PendingObservers,
		Events:          client.CoreV1(),
		Checks:          o.compiledIn.answerers(),
		RunInitializers: o.compiledIn.run,
	}), nil
}
