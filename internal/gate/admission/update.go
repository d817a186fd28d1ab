package admission

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// admitUpdate decides a write to a stored object. The mutators see the marks that will be stored, and cannot change them.
func (g *Guard) admitUpdate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, obj, old metav1.Object) error {
	r, stored := inflight.From(ctx), rules.Read(old)
	update := rules.Update{Sent: rules.MarksOf(obj), Subresource: a.GetSubresource() != "", Apply: r.Apply, OptedIn: r.OptedIn}
	if stored.Pending() {
		if !update.Subresource {
			if err := g.Holder.Join(ctx, a, o, a.GetOldObject()); err != nil {
				return err
			}
		}
		update.Writer = g.Access.Writer(ctx, a.GetUserInfo(), a.GetResource(), a.GetNamespace(), a.GetName())
		update.Finalizers = obj.GetFinalizers()
		update.Unchanged = update.Sent == stored.Marks && equality.Semantic.DeepEqual(a.GetObject(), a.GetOldObject())
		update.Stale = obj.GetResourceVersion() != "" && obj.GetResourceVersion() != old.GetResourceVersion()
		update.LetsGo = g.Access.Observes(a.GetUserInfo()) && inflight.OnlyLetsGo(a.GetObject(), a.GetOldObject())
		update.Policy = func(name string) (initialization.Step, error) { return g.policy(ctx, stored, a, o, name) }
	}
	decision, err := rules.Decide(stored, update, g.Clock.Now())
	if err != nil {
		return err
	}
	w := &inflight.Write{Resource: a.GetResource().GroupResource(), UID: old.GetUID(), Stored: stored, Decision: decision}
	r.SetWrite(w)

	if leave, _ := decision.(rules.Leave); !leave.TakesFields {
		obj.SetManagedFields(old.GetManagedFields())
	} else if update.Sent != leave.Marks || stored.Pending() {
		if err := disown(obj); err != nil {
			return err
		}
	}
	switch decision.(type) {
	case rules.Fail:
		if !a.IsDryRun() {
			return inflight.ErrFails
		}
	case rules.Rewrite:
	default:
		decision.After().Marks.Stamp(obj)
		if err := g.mutate(ctx, a, o); err != nil {
			return err
		}
	}
	if reveal, ok := decision.(rules.Reveal); ok {
		if err := g.admitReveal(ctx, w, reveal, a, o); err != nil {
			return w.Deny(refusal(err, a))
		}
	}
	w.Decision.After().Marks.StampForValidation(obj)
	return nil
}
