// Package admission wraps a server's admission chain. It asks the rules about every write, lets no mutator
// touch an object's marks, and admits a finished object as the create that it completes.
// It is there even if the plugin Initializers is off, since objects may still be pending.
package admission

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/clock"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/push"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// PluginName is the plugin that gives a new object its steps.
const PluginName = "Initializers"

// Configuration says which steps apply.
type Configuration interface {
	Match(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, hideable bool) ([]initialization.Step, error)
	PolicyFor(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, name string) (initialization.Step, error)
}

// A Holder keeps creates waiting. Each method ends a retry's admission with an error, once that has joined its pending create.
type Holder interface {
	Enter(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error
	JoinNamesake(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error
	Join(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, existing runtime.Object, state *initialization.State) error
}

// Guard learns the plugins as their last decorator, and then stands in for their chain.
type Guard struct {
	Configuration Configuration
	Access        *inflight.Access
	Holder        Holder
	Checks        *guarded.Finder
	Pusher        *push.Pusher
	// Hideable reports whether a resource's storage is ours.
	Hideable func(schema.GroupResource) bool
	// Self makes requests that skip admission.
	Self  dynamic.Interface
	Clock clock.PassiveClock

	chain admission.Interface
	// initializers is nil if that plugin is off.
	initializers admission.MutationInterface
	// revealPlugins see a finished object as a create, and revealChain runs them.
	revealPlugins []admission.Interface
	revealChain   admission.Interface
}

var (
	_ admission.PluginInitializer   = &Guard{}
	_ admission.Decorator           = &Guard{}
	_ admission.MutationInterface   = &Guard{}
	_ admission.ValidationInterface = &Guard{}
)

// Decorate notes each plugin. It takes Initializers out of the chain: the guard calls
// that once, after every other mutator has run for the last time.
func (g *Guard) Decorate(plugin admission.Interface, name string) admission.Interface {
	switch name {
	case PluginName:
		g.initializers, _ = plugin.(admission.MutationInterface)
		return admission.NewHandler()
	case resourcequota.PluginName: // The create was charged, and an initializer's increase is charged as an update.
		return deferredQuota{plugin}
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
	r, obj, old := inflight.From(ctx), metaOf(a.GetObject()), metaOf(a.GetOldObject())
	r.SetObjects(o)
	creates := a.GetOperation() == admission.Create && a.GetSubresource() == ""
	if obj == nil || !creates && (a.GetOperation() != admission.Update || old == nil) {
		return g.mutate(ctx, a, o)
	}
	r.SetWrite(nil) // An update is admitted again if its object has changed meanwhile.
	r.SetHold(nil)
	if creates && r.Replays != "" {
		return reply.Change{Resource: a.GetResource().GroupResource(), Name: a.GetName()}.Deleted()
	}
	if creates {
		return refusal(g.admitCreate(ctx, a, o, obj), a)
	}
	return refusal(g.admitUpdate(ctx, a, o, obj, old), a)
}

// Validate runs the validating phase.
func (g *Guard) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	r, obj := inflight.From(ctx), metaOf(a.GetObject())
	var err error
	switch {
	case obj == nil || r.Role == rules.Server:
	case a.GetOperation() == admission.Create && a.GetSubresource() == "":
		err = refusal(g.checkCreate(ctx, a, o), a)
	case a.GetOperation() == admission.Update && a.IsDryRun():
		err = g.warnOfChecks(ctx, a, o)
	}
	if err != nil {
		return err
	}
	if w := r.Write(a.GetResource().GroupResource()); w != nil && obj != nil && a.GetSubresource() == "" {
		if w.Old != nil {
			a = withOld{a, w.Old}
		}
		if reveal, ok := w.Decision.(rules.Reveal); ok {
			if err := g.checkReveal(ctx, w, reveal, a, o); err != nil {
				return w.Deny(err)
			}
		}
		rules.CarryOut(w.Decision, obj) // It is a copy.
		switch d := w.Decision.(type) {
		case rules.Hold:
			w.UID = obj.GetUID()
			g.planQuick(ctx, w, a, o)
		case rules.Bypass, rules.Commit:
			w.UID = obj.GetUID()
		case rules.Rewrite, rules.Fail:
			return nil
		case rules.Reveal: // This goes first, since the update's own chain ends by charging quota.
			if err := g.validateReveal(ctx, w, d, a, o); err != nil {
				return w.Deny(err)
			}
		}
	}
	if r.Role == rules.Server {
		return nil
	}
	if err := validate(ctx, g.chain, a, o); err != nil {
		return err
	}
	if stage := r.Attempt().Stage; stage != nil && a.GetOperation() == admission.Update && a.GetSubresource() == "" && allocates(storeOf(o)) {
		return stage(a.GetObject()) // On an error from here, the store gives back what it has taken.
	}
	return nil
}

// mutate runs the mutators, unless the request is the server's own.
func (g *Guard) mutate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if inflight.From(ctx).Role == rules.Server {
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

// refusal words a violation of the rules for the writer, and returns any other error, or nil, as it is.
func refusal(err error, a admission.Attributes) error {
	if err == nil {
		return nil
	}
	about := reply.Object{Resource: a.GetResource().GroupResource(), Name: a.GetName()}
	if old := metaOf(a.GetOldObject()); old != nil {
		about = reply.About(about.Resource, old, rules.Read(old).State)
	}
	return about.Refusal(err, a.GetKind().GroupKind(), a.GetUserInfo())
}

// metaOf returns nil for an object without metadata, such as the options of a CONNECT.
func metaOf(object runtime.Object) metav1.Object {
	obj, _ := meta.Accessor(object)
	return obj
}
