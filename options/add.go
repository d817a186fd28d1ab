package options

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/gate"
	gateadmission "github.com/vestibule/vestibule/internal/gate/admission"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/initializers"
	"github.com/vestibule/vestibule/plugin/workload"
)

// A Gate is what [AddTo] has added to a server's own admission options.
type Gate struct {
	// o has the library's settings. Its registry and order are not used.
	o        *AdmissionOptions
	theirs   *genericoptions.AdmissionOptions
	guard    *gateadmission.Guard
	built    []string
	loopback lateLoopback
	// caches says whether a classic plugin can decide yet. Install fills it in.
	caches map[string]func(context.Context) error
}

// An AddOption changes what [AddTo] adds.
type AddOption struct{ classic bool }

// WithClassicPlugins also adds those of the classic plugins whose names the server does not have. They are off by default.
func WithClassicPlugins() AddOption { return AddOption{classic: true} }

// AddTo adds the plugin Initializers to a server's admission options, and the library's flags to its own. Every plugin,
// initializer, decorator, order and default that they have stays, and the server applies them as it always has.
// Call it once they have their decorators, and then call [Gate.Install].
func AddTo(theirs *genericoptions.AdmissionOptions, flags *pflag.FlagSet, with ...AddOption) *Gate {
	g := &Gate{o: newSettings(), theirs: theirs, guard: &gateadmission.Guard{}, caches: map[string]func(context.Context) error{}}
	if theirs.DefaultOffPlugins == nil {
		theirs.DefaultOffPlugins = sets.New[string]()
	}
	var order []string
	for _, plugin := range catalog.Plugins() {
		has, isGate := slices.Contains(theirs.Plugins.Registered(), plugin.Name), plugin.Name == initializers.PluginName
		switch {
		case has && isGate:
			g.o.mistakes = append(g.o.mistakes, fmt.Errorf("admission plugin %q is registered twice", plugin.Name))
		case has && !plugin.Upstream():
			continue // It is the server's own, and says nothing of where ours go.
		case has:
		case isGate || !plugin.Upstream() && slices.Contains(with, WithClassicPlugins()):
			g.register(plugin)
		default:
			continue
		}
		order = append(order, plugin.Name)
	}
	theirs.RecommendedPluginOrder = restore(slices.Clone(theirs.RecommendedPluginOrder), order)
	theirs.Decorators = slices.Concat(
		admission.Decorators{admission.DecoratorFunc(g.awaitCaches)}, theirs.Decorators, g.o.rolloutDecorators(), admission.Decorators{lastDecorator{g}})
	g.o.addOwnFlags(flags)
	return g
}

// register adds a plugin, with what it needs beyond what upstream's plugin initializer gives.
func (g *Gate) register(plugin descriptor.Descriptor) {
	g.o.described[plugin.Name] = plugin
	build := plugin.New
	if plugin.WithFlags != nil {
		build = plugin.WithFlags(g.o.pluginFlags)
	}
	g.theirs.Plugins.Register(plugin.Name, func(section io.Reader) (admission.Interface, error) {
		built, err := build(section)
		if err != nil {
			return nil, err
		}
		if plugin.Name == initializers.PluginName {
			g.guard.Initialize(built)
			return built, nil
		}
		config, err := catalog.ReadConfig(g.theirs.ConfigFile, g.theirs.RecommendedPluginOrder, g.o.shapes...) // The registry is locked meanwhile.
		if err != nil {
			return nil, err
		}
		admission.PluginInitializers{config.Workloads, loopbackInitializer{g.loopback.config()}}.Initialize(built)
		return tellName(built, plugin.Name), nil
	})
	if !plugin.OnByDefault {
		g.theirs.DefaultOffPlugins.Insert(plugin.Name)
	}
}

// awaitCaches keeps a classic plugin from deciding by a cache that is still empty.
func (g *Gate) awaitCaches(plugin admission.Interface, name string) admission.Interface {
	if len(g.o.described[name].Watches) == 0 {
		return plugin
	}
	g.caches[name] = func(context.Context) error { return errors.New("the gate is not installed") }
	return hostapi.Guarded(plugin, func(ctx context.Context) error { return g.caches[name](ctx) })
}

// lastDecorator shows the guard each plugin as the server's own decorators have left it.
type lastDecorator struct{ g *Gate }

func (d lastDecorator) Decorate(plugin admission.Interface, name string) admission.Interface {
	d.g.built = append(d.g.built, name)
	return d.g.guard.Decorate(plugin, name)
}

// AddInitializer is [AdmissionOptions.AddInitializer].
func (g *Gate) AddInitializer(initializer *runner.Initializer) { g.o.AddInitializer(initializer) }

// ImposeInitializer is [AdmissionOptions.ImposeInitializer].
func (g *Gate) ImposeInitializer(initializer *runner.Initializer, policy v1alpha1.Initializer) {
	g.o.ImposeInitializer(initializer, policy)
}

// AddCheck is [AdmissionOptions.AddCheck].
func (g *Gate) AddCheck(check *runner.Check) { g.o.AddCheck(check) }

// ImposeCheck is [AdmissionOptions.ImposeCheck].
func (g *Gate) ImposeCheck(check *runner.Check, policy v1alpha1.Check) {
	g.o.ImposeCheck(check, policy)
}

// DeclareWorkloads is [AdmissionOptions.DeclareWorkloads].
func (g *Gate) DeclareWorkloads(shapes ...workload.Shape) { g.o.DeclareWorkloads(shapes...) }

// An InstallOption adds to what [Gate.Install] covers.
type InstallOption func(*gate.Chain)

// WithDelegate covers a server to which the top one delegates. Its config must have the top one's admission chain.
func WithDelegate(delegate *server.Config) InstallOption {
	return func(c *gate.Chain) { c.Delegates = append(c.Delegates, delegate) }
}

// WithCustomResources covers the custom resources of an apiextensions server. Give it that config's CRDRESTOptionsGetter.
func WithCustomResources(getter *generic.RESTOptionsGetter) InstallOption {
	return func(c *gate.Chain) { c.CustomResources = getter }
}

// Install wraps a config's admission chain, storage and handler chain. In a chain of servers, it takes the config of the top one.
//
// Call it once, after the admission options are applied and before any store is made. The configurations
// are read from the config's ClientConfig or, if that is nil, from the server itself.
func (g *Gate) Install(c *server.RecommendedConfig, with ...InstallOption) error {
	chain := gate.Chain{Top: c}
	for _, option := range with {
		option(&chain)
	}
	if err := errors.Join(slices.Concat(g.o.mistakes, g.o.validateSettings(), g.validate(chain))...); err != nil {
		return err
	}
	host := hostConfig(cmp.Or(c.ClientConfig, c.LoopbackClientConfig))
	client, err := kubernetes.NewForConfig(host)
	if err != nil {
		return err
	}
	if err := g.loopback.connect(c.LoopbackClientConfig); err != nil {
		return err
	}
	informers := hostapi.NewInformers(c.SharedInformerFactory, client)
	for name := range g.caches {
		informers.Need(name, g.o.described[name].Watches...)
		g.caches[name] = informers.Check(name)
	}
	if host.Host != c.LoopbackClientConfig.Host {
		addAuthoritiesCheck(&c.Config, client)
	}
	explainDryRuns(c)
	return g.o.installGate(chain, g.guard, host, client, slices.Contains(g.built, initializers.PluginName))
}

// validate finds the mistakes that would leave the gate, or a plugin of the server's, without effect.
func (g *Gate) validate(chain gate.Chain) (errs []error) {
	c, decorators := chain.Top, g.theirs.Decorators
	switch {
	case c.RESTOptionsGetter == nil || c.LoopbackClientConfig == nil || c.SharedInformerFactory == nil:
		return []error{errors.New("the gate needs the config's RESTOptionsGetter, LoopbackClientConfig and SharedInformerFactory: apply the server's options first")}
	case len(decorators) == 0 || decorators[len(decorators)-1] != lastDecorator{g}:
		return []error{errors.New("the admission options' Decorators were changed after AddTo: call that when they have the server's own")}
	case c.AdmissionControl == nil || len(g.built) == 0:
		return []error{errors.New("the config lacks the admission chain of the options that were given to AddTo: apply those first")}
	case slices.ContainsFunc(chain.Delegates, func(d *server.Config) bool { return d.RESTOptionsGetter == nil }):
		return []error{errors.New("a delegate's config has no RESTOptionsGetter: apply its etcd options first")}
	}
	switch name := initializers.PluginName; {
	case slices.Contains(g.built, name):
	case g.o.required().Has(name):
		errs = append(errs, fmt.Errorf("admission plugin %q is off, and this server requires it", name))
	case !slices.Contains(g.theirs.DisablePlugins, name) && !g.theirs.DefaultOffPlugins.Has(name):
		errs = append(errs, fmt.Errorf("admission plugin %q is lost: add to the options' Plugins and RecommendedPluginOrder after AddTo, and do not assign them", name))
	}
	for _, name := range g.o.warnPlugins {
		if reason := catalog.Find(name).WhyNotWarnOnly; reason != "" || !slices.Contains(g.built, name) {
			errs = append(errs, fmt.Errorf("--warn-admission-plugins names %q, which %s", name, cmp.Or(reason, "is not on; enable it too")))
		}
	}
	return errs
}

// lateLoopback lets plugins make their clients of the server before its config is known.
type lateLoopback struct {
	host      *url.URL
	transport http.RoundTripper
}

func (l *lateLoopback) config() *rest.Config {
	return &rest.Config{Host: "https://localhost", QPS: -1, Transport: l}
}

func (l *lateLoopback) connect(config *rest.Config) (err error) {
	if l.host, _, err = rest.DefaultServerUrlFor(config); err == nil {
		l.transport, err = rest.TransportFor(config)
	}
	return err
}

func (l *lateLoopback) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.transport == nil {
		return nil, errors.New("the server has not started")
	}
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host, req.Host = l.host.Scheme, l.host.Host, ""
	return l.transport.RoundTrip(req)
}
