package options

import (
	"fmt"
	"slices"

	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate"
	"github.com/vestibule/vestibule/plugin/initializers"
)

func (o *AdmissionOptions) registerGate() {
	if slices.Contains(o.Plugins.Registered(), initializers.PluginName) {
		o.mistakes = append(o.mistakes, fmt.Errorf("admission plugin %q is registered twice", initializers.PluginName))
		return
	}
	initializers.Register(o.Plugins)
	afterMutators := slices.Index(o.RecommendedPluginOrder, mutatingwebhook.PluginName) + 1
	o.RecommendedPluginOrder = slices.Insert(o.RecommendedPluginOrder, afterMutators, initializers.PluginName)
}

// newGate returns the server's gate. With the plugin off it has no configuration, and only looks after what is pending already.
func (o *AdmissionOptions) newGate(c *server.RecommendedConfig, host *rest.Config, client kubernetes.Interface, enabled []string) (*configuredGate, error) {
	sources := configuration.Options{Client: client, Informers: c.SharedInformerFactory, Authorizer: c.Authorization.Authorizer}
	if slices.Contains(enabled, initializers.PluginName) {
		sources.Imposed, sources.Path, sources.Host = o.compiledIn.imposed(), o.InitializerConfig, host
	} else if o.InitializerConfig != "" {
		klog.Background().Info("--initializer-config is not read, because the admission plugin is off", "plugin", initializers.PluginName)
	}
	store, err := configuration.NewStore(sources)
	if err != nil {
		return nil, err
	}
	g := gate.New(&c.Config, gate.Settings{
		Configuration:   store,
		Wait:            o.InitializerWait,
		HostTimeout:     o.HostRequestTimeout,
		MaxHeld:         o.MaxHeldCreates,
		GetStatus:       o.PendingGetStatus,
		Observers:       o.PendingObservers,
		RunInitializers: o.compiledIn.run,
	})
	return &configuredGate{g, &o.compiledIn}, nil
}

// configuredGate is a gate with the checks that its configuration has an effect.
type configuredGate struct {
	*gate.Gate
	compiledIn *compiledIn
}

func (g *configuredGate) Install(c *server.RecommendedConfig) error {
	g.Configuration.Install(&c.Config)
	if err := g.Gate.Install(c); err != nil {
		return err
	}
	return g.compiledIn.requireResources(&c.Config, g.Stores)
}
