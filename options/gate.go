package options

import (
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate"
	"github.com/vestibule/vestibule/internal/gate/admission"
	"github.com/vestibule/vestibule/internal/hostapi/answers"
	"github.com/vestibule/vestibule/plugin/initializers"
)

// installGate completes a server whose admission chain the guard has seen. With the plugin
// off the gate has no configuration, and only looks after what waits already.
func (o *AdmissionOptions) installGate(chain gate.Chain, guard *admission.Guard, host *rest.Config, client kubernetes.Interface, on bool) error {
	c := chain.Top
	sources := configuration.Options{Client: client, Informers: c.SharedInformerFactory, Authorizer: c.Authorization.Authorizer, Cluster: chain.Cluster != nil}
	if on {
		sources.Imposed, sources.Path, sources.Host = o.compiledIn.policies, o.InitializerConfig, host
		sources.ImposedChecks, sources.CompiledIn = o.compiledIn.checkPolicies, o.compiledIn.hasCheck
	} else if o.InitializerConfig != "" {
		klog.Background().Info("--initializer-config is not read, because the admission plugin is off", "plugin", initializers.PluginName)
	}
	store, err := configuration.NewStore(sources)
	if err != nil {
		return err
	}
	if c.Authorization.Authorizer, err = answers.Authorizer(c.Authorization.Authorizer, client.AuthorizationV1()); err != nil {
		return err
	}
	g := gate.New(chain, gate.Settings{
		Guard:           guard,
		Configuration:   store,
		SelfHosted:      host.Host == c.LoopbackClientConfig.Host,
		Wait:            o.InitializerWait,
		HostTimeout:     o.HostRequestTimeout,
		MaxHeld:         o.MaxHeldCreates,
		GetStatus:       o.PendingGetStatus,
		Observers:       o.PendingObservers,
		Events:          client.CoreV1(),
		CompiledIn:      o.compiledIn.answerers(),
		RunInitializers: o.compiledIn.run,
	})
	if err := g.Install(); err != nil {
		return err
	}
	return o.compiledIn.requireResources(&c.Config, g.Stores)
}

// hostConfig returns the configuration with which plugins call the host while a request waits. The host's own fairness limits them.
func hostConfig(config *rest.Config) *rest.Config {
	host := rest.CopyConfig(config)
	if host.QPS == 0 && host.RateLimiter == nil {
		host.QPS = -1
	}
	return host
}
