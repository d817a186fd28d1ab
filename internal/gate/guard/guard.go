// Package guard wraps the admission chain. It lets only the rules change an object's marks,
// and checks a reveal as the create that it completes. It is there even if the plugin Initializers is off.
package guard

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/client-go/dynamic"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/access"
	"github.com/vestibule/vestibule/internal/gate/hold"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/ticket"
)

// PluginName is the plugin that gives a new object its steps.
const PluginName = "Initializers"

// Configuration says which steps apply. It is a *configuration.Store.
type Configuration interface {
	Match(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, stored bool) ([]initialization.Step, error)
	PolicyFor(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, name string) (initialization.Step, error)
}

// Guard learns the plugins as a decorator, and then stands in for their chain.
type Guard struct {
	access        *access.Checker
	configuration Configuration
	desk          *hold.Desk
	// self makes requests that skip admission.
	self dynamic.Interface

	chain admission.Interface
	// initializers is nil if that plugin is off.
	initializers admission.MutationInterface
	// revealPlugins see a finished object as a create, and revealChain runs them.
	revealPlugins []admission.Interface
	revealChain   admission.Interface
}

var (
	_ admission.Decorator           = &Guard{}
	_ admission.MutationInterface   = &Guard{}
	_ admission.ValidationInterface = &Guard{}
)

// New returns a guard that has yet to decorate the plugins and wrap their chain.
func New(checker *access.Checker, configuration Configuration, desk *hold.Desk, self dynamic.Interface) *Guard {
	return &Guard{access: checker, configuration: configuration, desk: desk, self: self}
}

// Decorate notes each plugin. It takes Initializers out of the chain: the guard calls
// that once, after every other mutator has run for the last time.
func (g *Guard) Decorate(plugin admission.Interface, name string) admission.Interface {
	switch name {
	case PluginName:
		g.initializers, _ = plugin.(admission.MutationInterface)
		return admission.NewHandler()
	case resourcequota.PluginName: // The create was charged, and an initializer's increase is charged as an update.
	case mutatingwebhook.PluginName, mutatingpolicy.PluginName: // They need not be idempotent.
	case validatingwebhook.PluginName, validatingpolicy.PluginName:
		plugin = unmarked{plugin}
		fallthrough
	default:
		g.revealPlugins = append(g.revealPlugins, plugin)
	}
	return plugin
}

// Wrap returns the guard in the place of the chain of the plugins that it decorated.
func (g *Guard) Wrap(chain admission.Interface) admission.Interface {
	g.chain = chain
	g.revealChain = admission.WithAudit(admission.NewChainHandler(g.revealPlugins...))
	return g
}

// Handles reports that the guard sees every operation.
func (*Guard) Handles(admission.Operation) bool { return true }

// Admit runs the mutating phase.
func (g *Guard) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	t := ticket.From(ctx)
	obj, old := metaOf(a.GetObject()), metaOf(a.GetOldObject())
	var err error
	switch {
	case a.GetOperation() == admission.Create && a.GetSubresource() == "" && obj != nil:
		err = g.admitCreate(ctx, t, a, o, obj)
	case a.GetOperation() != admission.Update || obj == nil || old == nil:
		return g.mutate(ctx, t, a, o)
	case initialization.IsPending(old):
		err = g.admitPending(ctx, t, a, o, obj, old)
	default:
		err = g.admitVisible(ctx, t, a, o, obj, old)
	}
	if err != nil {
		return reply.Refusal(err, a.GetResource().GroupResource(), a.GetKind().GroupKind(), a.GetName())
	}
	return nil
}

// Validate runs the validating phase.
func (g *Guard) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	t := ticket.From(ctx)
	if v, obj := t.Verdict(a.GetResource().GroupResource()), metaOf(a.GetObject()); v != nil && obj != nil && a.GetSubresource() == "" {
		v.To.Stamp(obj) // It is a copy.
		switch {
		case a.GetOperation() == admission.Create:
			v.UID = obj.GetUID()
		case v.Unchanged || v.Fails():
			return nil
		case a.GetOperation() == admission.Update && v.Reveals():
			// This goes first, since the update's own chain ends by charging quota.
			if err := g.validateReveal(ctx, v, a, o); err != nil {
				return v.Deny(err)
			}
		}
	}
	if t.Is(ticket.Server) {
		return nil
	}
	return validate(ctx, g.chain, a, o)
}

// mutate runs the mutators, unless the request is one of the server's chores.
func (g *Guard) mutate(ctx context.Context, t *ticket.Ticket, a admission.Attributes, o admission.ObjectInterfaces) error {
	if t.Is(ticket.Server) {
		return nil
	}
	return admit(ctx, g.chain, a, o)
}

func admit(ctx context.Context, chain admission.Interface, a admission.Attributes, o admission.ObjectInterfaces) error {
	if mutator, ok := chain.(admission.MutationInterface); ok && chain.Handles(a.GetOperation()) {
		return mutator.Admit(ctx, a, o)
	}
	return nil
}

func validate(ctx context.Context, chain admission.Interface, a admission.Attributes, o admission.ObjectInterfaces) error {
	if validator, ok := chain.(admission.ValidationInterface); ok && chain.Handles(a.GetOperation()) {
		return validator.Validate(ctx, a, o)
	}
	return nil
}

// metaOf returns nil for an object without metadata, such as the options of a CONNECT.
func metaOf(object runtime.Object) metav1.Object {
	obj, _ := meta.Accessor(object)
	return obj
}
