// Package gate installs initializers and checks in a server.
//
// docs/internals.md follows a create through its parts.
package gate

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/generic"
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
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/storage"
	"github.com/vestibule/vestibule/internal/gate/tracker"
	"github.com/vestibule/vestibule/internal/server/fairness"
)

// shutdownGrace lets quick initializers finish before a server that is stopping answers its held creates.
const shutdownGrace = time.Second

// Settings are what the administrator and the embedder chose.
type Settings struct {
	// Guard has initialized the server's plugins, and been their last decorator.
	Guard *admission.Guard
	// SelfHosted is set if the server stores the configurations that it follows.
	SelfHosted        bool
	Configuration     *configuration.Store
	Wait, HostTimeout time.Duration
	MaxHeld           int
	GetStatus         int
	Observers         []string
	// RunInitializers runs the compiled-in ones until ctx ends.
	RunInitializers func(ctx context.Context, trusted *rest.Config)
	// CompiledIn are the functions that the gate calls itself.
	CompiledIn []push.CompiledIn
	// Events is where Events go.
	Events typedcorev1.EventsGetter
}

// A Chain is a server, and those to which it delegates.
type Chain struct {
	Top       *server.RecommendedConfig
	Delegates []*server.Config
	// CustomResources is the getter of their storage, if that is not a config's.
	CustomResources *generic.RESTOptionsGetter
	// Cluster is set for kube-apiserver.
	Cluster *Cluster
}

// Cluster is what kube-apiserver adds to its gate.
type Cluster struct {
	// Pending hears of each form of a pending object. At the end it gets nil, and whether the object was revealed. It must not block.
	Pending func(resource schema.GroupResource, uid types.UID, obj metav1.Object, revealed bool)
}

// Gate belongs to one chain of servers.
type Gate struct {
	chain    Chain
	entrance *hold.Entrance
	settings Settings
	tracker  *tracker.Tracker
	caller   selfcall.Caller
	reporter record.Reporter
	pusher   *push.Pusher
	release  chan struct{}
}

// New returns a gate that is yet to be installed.
func New(chain Chain, settings Settings) *Gate {
	g := &Gate{chain: chain, settings: settings, tracker: tracker.New(settings.MaxHeld, clock.RealClock{}), release: make(chan struct{})}
	g.entrance = &hold.Entrance{Tracker: g.tracker}
	settings.Configuration.Schemas, g.reporter.Caller = g.tracker, &g.caller
	guard := settings.Guard
	guard.Configuration, guard.Holder, guard.Hideable, guard.Clock = settings.Configuration, g.entrance, g.Stores, g.tracker.Clock
	guard.Access = &inflight.Access{Authorizer: chain.Top.Authorization.Authorizer, Observers: settings.Observers, Cluster: chain.Cluster != nil}
	guard.Checks = &guarded.Finder{Configuration: settings.Configuration, Tracker: g.tracker}
	guard.Self = dynamic.NewForConfigOrDie(g.caller.Chores())
	return g
}

// Stores reports whether the resource's storage is behind the filter.
func (g *Gate) Stores(resource schema.GroupResource) bool { return g.tracker.Backend(resource) != nil }

// Install wraps each server's admission chain and storage, and the top one's handler chain.
func (g *Gate) Install() error {
	c, store := g.chain.Top, g.settings.Configuration
	reviews := &review.Service{Tracker: g.tracker, Caller: &g.caller, Answers: dynamic.NewForConfigOrDie(g.caller.Answers())}
	var err error
	if g.pusher, err = push.New(reviews, store, g.settings.CompiledIn); err != nil {
		return err
	}
	g.settings.Guard.Pusher = g.pusher
	g.tracker.Observed = g.pusher.Observe
	g.tracker.Decided = func(ctx context.Context, b *tracker.Backend, obj metav1.Object, before rules.Object, d rules.Decision) {
		g.pusher.Stored(obj)
		g.reporter.Decided(ctx, b, obj, before, d)
	}
	record.Register()
	var ownToken string
	if cluster := g.chain.Cluster; cluster != nil {
		g.tracker.Pending, ownToken = cluster.Pending, c.LoopbackClientConfig.BearerToken
	} else {
		fairness.BoundCreates(&c.Config)
	}
	g.wrapServers()
	store.ObserveWatches(&c.Config)

	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		config.RequestInfoResolver = review.Resolver{RequestInfoResolver: config.RequestInfoResolver}
		g.caller.Attach(api, config)
		config.AuditBackend = hold.Unaudited(config.AuditBackend)
		return &hold.Filter{
			Entrance: g.entrance, Chain: buildChain(storage.WithRequests(hold.Uncounted(reviews.Wrap(api))), config),
			Wait: g.settings.Wait, HostTimeout: g.settings.HostTimeout, Release: g.release, Access: g.settings.Guard.Access, OwnToken: ownToken,
		}
	}

	c.AddReadyzChecks(healthz.NamedCheck("initializer-configuration", store.Check))
	stopping := c.ShutdownInitiatedNotify()
	return c.AddPostStartHook("start-vestibule-initializers", func(hook server.PostStartHookContext) error {
		return g.start(hook, hook.LoopbackClientConfig, stopping)
	})
}

func (g *Gate) wrapServers() {
	guard, store := g.settings.Guard, g.settings.Configuration
	getters := []*generic.RESTOptionsGetter{g.chain.CustomResources}
	chain := guard.Wrap(store.Validating(g.chain.Top.AdmissionControl))
	for _, c := range append([]*server.Config{&g.chain.Top.Config}, g.chain.Delegates...) {
		c.AdmissionControl, getters = chain, append(getters, &c.RESTOptionsGetter)
	}
	for _, next := range getters {
		if next == nil {
			continue
		}
		getter := &storage.Getter{Next: store.ObserveStorage(*next), Tracker: g.tracker, Access: guard.Access, Checks: guard.Checks, Pusher: g.pusher, GetStatus: g.settings.GetStatus}
		if g.settings.SelfHosted {
			getter.Written = map[schema.GroupResource]func(uint64){v1alpha1.InitializerConfigurations.GroupResource(): store.Expect}
		}
		*next = getter
	}
}

func (g *Gate) start(ctx context.Context, loopback *rest.Config, stopping <-chan struct{}) error {
	r, err := reaper.New(g.tracker, g.caller.Chores())
	if err != nil {
		return err
	}
	record.Report(ctx, g.tracker)
	g.reporter.Start(ctx, g.settings.Events)
	g.pusher.Run(ctx)
	go g.settings.Configuration.Run(ctx)
	go r.Run(ctx)
	go g.settings.RunInitializers(ctx, g.caller.CompiledIn(loopback))
	go func() {
		<-stopping
		g.tracker.Places.Drain()
		time.AfterFunc(shutdownGrace, func() { close(g.release) })
	}()
	return r.OpenCustomResources(ctx, loopback)
}
