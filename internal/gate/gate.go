// Package gate installs initialization in a server.
//
// Its parts share one copy of the rules. The guard decides each write in admission, the filter holds
// storage to that and hides what is pending, the tracker watches, the hold keeps creators waiting,
// and the reaper enforces deadlines.
package gate

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate/access"
	"github.com/vestibule/vestibule/internal/gate/filter"
	"github.com/vestibule/vestibule/internal/gate/guard"
	"github.com/vestibule/vestibule/internal/gate/hold"
	"github.com/vestibule/vestibule/internal/gate/metrics"
	"github.com/vestibule/vestibule/internal/gate/reaper"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/tracker"
	"github.com/vestibule/vestibule/internal/server/fairness"
)

// shutdownGrace lets quick initializers finish before a server that is stopping answers its held creates.
const shutdownGrace = time.Second

// Settings are what the administrator and the embedder chose.
type Settings struct {
	Configuration     *configuration.Store
	Wait, HostTimeout time.Duration
	MaxHeld           int
	GetStatus         int
	Observers         []string
	// RunInitializers runs the compiled-in ones until ctx ends.
	RunInitializers func(ctx context.Context, trusted *rest.Config)
}

// Gate belongs to one server.
type Gate struct {
	Configuration *configuration.Store
	Access        *access.Checker
	// Guard must be the last decorator of the server's plugins.
	Guard *guard.Guard
	Desk  *hold.Desk

	settings Settings
	tracker  *tracker.Tracker
	caller   selfcall.Caller
	release  chan struct{}
	omitted  bool
}

var _ admission.PluginInitializer = &Gate{}

// New returns a gate to build the admission chain with. [Gate.Install] completes it.
func New(c *server.Config, settings Settings) *Gate {
	checker := &access.Checker{Authorizer: c.Authorization.Authorizer, Observers: settings.Observers}
	g := &Gate{
		Configuration: settings.Configuration,
		Access:        checker,
		settings:      settings,
		tracker:       tracker.New(settings.MaxHeld),
		release:       make(chan struct{}),
	}
	g.Desk = hold.NewDesk(g.tracker)
	g.Guard = guard.New(checker, settings.Configuration, g.Desk, dynamic.NewForConfigOrDie(g.caller.Chores()))
	return g
}

// Initialize gives the gate to the plugin that wants it.
func (g *Gate) Initialize(plugin admission.Interface) {
	if wants, ok := plugin.(interface{ SetGate(*Gate) }); ok {
		wants.SetGate(g)
	}
}

// Stores reports whether the resource's storage is behind the filter.
func (g *Gate) Stores(resource schema.GroupResource) bool { return g.tracker.Backend(resource) != nil }

// Omit makes [Gate.Install] do nothing. It is how the load driver gets a server to compare with.
func (g *Gate) Omit() { g.omitted = true }

// Install wraps the config's admission chain, storage and handler chain.
func (g *Gate) Install(c *server.RecommendedConfig) error {
	if g.omitted {
		return nil
	}
	metrics.Register()
	fairness.BoundCreates(&c.Config)
	c.AdmissionControl = g.Guard.Wrap(c.AdmissionControl)

	getter := &filter.Getter{Next: c.RESTOptionsGetter, Tracker: g.tracker, Access: g.Access, GetStatus: g.settings.GetStatus}
	if c.ClientConfig.Host == c.LoopbackClientConfig.Host { // We store the configuration that we watch.
		getter.Written = map[schema.GroupResource]func(uint64){v1alpha1.InitializerConfigurations.GroupResource(): g.Configuration.Expect}
	}
	c.RESTOptionsGetter = getter

	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		g.caller.Attach(api, config)
		config.AuditBackend = hold.Unaudited(config.AuditBackend)
		return &hold.Filter{
			Desk: g.Desk, Chain: buildChain(filter.WithRequests(hold.Uncounted(api)), config), API: api,
			Wait: g.settings.Wait, HostTimeout: g.settings.HostTimeout, Release: g.release,
		}
	}

	c.AddReadyzChecks(healthz.NamedCheck("initializer-configuration", g.Configuration.Check))
	stopping := c.ShutdownInitiatedNotify()
	return c.AddPostStartHook("start-vestibule-initializers", func(hook server.PostStartHookContext) error {
		return g.start(hook, hook.LoopbackClientConfig, stopping)
	})
}

func (g *Gate) start(ctx context.Context, loopback *rest.Config, stopping <-chan struct{}) error {
	r, err := reaper.New(g.tracker, g.caller.Chores())
	if err != nil {
		return err
	}
	metrics.Report(ctx, g.tracker)
	go g.Configuration.Run(ctx)
	go r.Run(ctx)
	go g.settings.RunInitializers(ctx, g.caller.CompiledIn(loopback))
	go func() {
		<-stopping
		g.tracker.Places.Drain()
		time.AfterFunc(shutdownGrace, func() { close(g.release) })
	}()
	return r.OpenCustomResources(ctx, loopback)
}
