// Package gate installs initializers and checks in a server.
//
// docs/internals.md follows a create through its parts.
package gate

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/dynamic"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate/admission"
	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/hold"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/push"
	"github.com/vestibule/vestibule/internal/gate/reaper"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/review"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/storage"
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
	// Checks are the compiled-in ones.
	Checks []push.Check
	// Events is where Events go.
	Events typedcorev1.EventsGetter
}

// Gate belongs to one server.
type Gate struct {
	Configuration *configuration.Store
	// Guard must initialize the server's plugins, and be their last decorator.
	Guard *admission.Guard

	entrance *hold.Entrance
	settings Settings
	tracker  *tracker.Tracker
	caller   selfcall.Caller
	reporter record.Reporter
	pusher   *push.Pusher
	release  chan struct{}
}

// New returns a gate to build the admission chain with. [Gate.Install] completes it.
func New(c *server.Config, settings Settings) *Gate {
	g := &Gate{Configuration: settings.Configuration, settings: settings, tracker: tracker.New(settings.MaxHeld, clock.RealClock{}), release: make(chan struct{})}
	g.entrance = &hold.Entrance{Tracker: g.tracker}
	g.Configuration.Schemas, g.reporter.Caller = g.tracker, &g.caller
	g.Guard = &admission.Guard{
		Configuration: settings.Configuration,
		Access:        &inflight.Access{Authorizer: c.Authorization.Authorizer, Observers: settings.Observers},
		Holder:        g.entrance,
		Checks:        &guarded.Finder{Configuration: settings.Configuration, Tracker: g.tracker},
		Hideable:      g.Stores,
		Self:          dynamic.NewForConfigOrDie(g.caller.Chores()),
		Clock:         g.tracker.Clock,
	}
	return g
}

// Stores reports whether the resource's storage is behind the filter.
func (g *Gate) Stores(resource schema.GroupResource) bool { return g.tracker.Backend(resource) != nil }

// Install wraps the config's admission chain, storage and handler chain.
func (g *Gate) Install(c *server.RecommendedConfig) error {
	reviews := &review.Service{Tracker: g.tracker, Caller: &g.caller, Answers: dynamic.NewForConfigOrDie(g.caller.Answers())}
	var err error
	if g.pusher, err = push.New(reviews, g.Configuration, g.settings.Checks); err != nil {
		return err
	}
	g.tracker.Observed, g.tracker.Decided = g.pusher.Observe, g.reporter.Decided
	record.Register()
	fairness.BoundCreates(&c.Config)
	c.AdmissionControl = g.Guard.Wrap(c.AdmissionControl)

	getter := &storage.Getter{Next: c.RESTOptionsGetter, Tracker: g.tracker, Access: g.Guard.Access, Checks: g.Guard.Checks, GetStatus: g.settings.GetStatus}
	if c.ClientConfig.Host == c.LoopbackClientConfig.Host { // We store the configuration that we watch.
		getter.Written = map[schema.GroupResource]func(uint64){v1alpha1.InitializerConfigurations.GroupResource(): g.Configuration.Expect}
	}
	c.RESTOptionsGetter = getter

	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		config.RequestInfoResolver = review.Resolver{RequestInfoResolver: config.RequestInfoResolver}
		g.caller.Attach(api, config)
		config.AuditBackend = hold.Unaudited(config.AuditBackend)
		return &hold.Filter{
			Entrance: g.entrance, Chain: buildChain(storage.WithRequests(hold.Uncounted(reviews.Wrap(api))), config), API: api,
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
	record.Report(ctx, g.tracker)
	g.reporter.Start(ctx, g.settings.Events)
	g.pusher.Run(ctx)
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
