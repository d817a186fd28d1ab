package options

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/gate"
	gateadmission "github.com/vestibule/vestibule/internal/gate/admission"
	"github.com/vestibule/vestibule/plugin/initializers"
)

// ApplyTo builds the admission chain, and wraps the config's storage and handler chain so that
// pending objects are hidden and their creates held.
//
// Call it once, after the options that set the config's RESTOptionsGetter, authorizer, ClientConfig and
// SharedInformerFactory (RecommendedOptions.ApplyTo does all that), and before any store is made.
// Every plugin passes through upstream's generic plugin initializer and then through pluginInitializers.
//
// It knows nothing of the admission options that a server has: to keep those, use [AddTo].
func (o *AdmissionOptions) ApplyTo(c *server.RecommendedConfig, pluginInitializers ...admission.PluginInitializer) error {
	if o == nil {
		return nil
	}
	if err := errors.Join(append(o.Validate(), checkConfig(c))...); err != nil {
		return err
	}
	host := hostConfig(c.ClientConfig)
	client, err := kubernetes.NewForConfig(host)
	if err != nil {
		return err
	}
	dynamicClient, err := dynamic.NewForConfig(host)
	if err != nil {
		return err
	}

	enabled := o.enabledPlugins()
	klog.Background().Info("Admission plugins run in this order", "plugins", strings.Join(enabled, ","))
	features := cmp.Or[featuregate.FeatureGate](c.FeatureGate, utilfeature.DefaultFeatureGate) // As Config.Complete will.
	hostInitializer, hostDecorators := o.applyHost(c, client, dynamicClient, features)
	catalog.WarnRenamed(slices.Concat(o.EnablePlugins, o.DisablePlugins))
	config, err := catalog.ReadConfig(o.ConfigFile, o.Plugins.Registered(), o.shapes...)
	if err != nil {
		return err
	}
	explainDryRuns(c)

	guard := &gateadmission.Guard{}
	late := &lateMutators{placements: o.placements, enabled: enabled}
	chain := genericoptions.AdmissionOptions{
		RecommendedPluginOrder: enabled,
		ConfigFile:             o.ConfigFile,
		Plugins:                o.Plugins,
		Decorators: slices.Concat(
			admission.Decorators{admission.DecoratorFunc(tellName), late}, hostDecorators, o.Decorators, o.rolloutDecorators(), admission.Decorators{guard}),
	}
	pluginInitializers = slices.Concat(
		[]admission.PluginInitializer{guard, hostInitializer, loopbackInitializer{c.LoopbackClientConfig}, config.Workloads}, pluginInitializers)
	if err := chain.ApplyTo(&c.Config, c.SharedInformerFactory, client, dynamicClient, features, c.EffectiveVersion, pluginInitializers...); err != nil {
		if o.ConfigFile != "" {
			err = fmt.Errorf("building the admission chain with %s: %w", o.ConfigFile, err)
		}
		return err
	}
	if late.err != nil {
		return late.err
	}
	return o.installGate(gate.Chain{Top: c}, guard, host, client, slices.Contains(enabled, initializers.PluginName))
}

func checkConfig(c *server.RecommendedConfig) error {
	switch {
	case c.RESTOptionsGetter == nil:
		return errors.New("admission needs the config's RESTOptionsGetter: apply the etcd options first")
	case c.LoopbackClientConfig == nil:
		return errors.New("admission needs the config's LoopbackClientConfig: apply the serving options first")
	case c.ClientConfig == nil || c.SharedInformerFactory == nil:
		return errors.New("admission needs the config's ClientConfig and SharedInformerFactory: apply the core API options first")
	case c.AdmissionControl != nil:
		return errors.New("the config has an admission chain already: use AddTo to keep it, or set RecommendedOptions.Admission to nil and call ApplyTo once")
	}
	return nil
}

// tellName gives a plugin the name under which it was registered, for its messages.
func tellName(plugin admission.Interface, name string) admission.Interface {
	if wants, ok := plugin.(interface{ SetPluginName(string) }); ok {
		wants.SetPluginName(name)
	}
	return plugin
}

// loopbackInitializer serves plugins that look at this server's own resources and not the host's.
type loopbackInitializer struct{ config *rest.Config }

func (l loopbackInitializer) Initialize(plugin admission.Interface) {
	if wants, ok := plugin.(interface{ SetLoopbackClientConfig(*rest.Config) }); ok {
		wants.SetLoopbackClientConfig(rest.CopyConfig(l.config))
	}
}
