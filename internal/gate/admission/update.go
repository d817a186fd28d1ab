package admission

import (
	"context"
	"slices"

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
	if unhide := r.Attempt().Unhide; unhide != nil {
		if unhide(); len(obj.GetManagedFields()) == 0 {
			obj.SetManagedFields(old.GetManagedFields())
		}
	}
	update := rules.Update{Sent: rules.MarksOf(obj), Subresource: a.GetSubresource() != "", Apply: r.Apply, OptedIn: r.OptedIn}
	since := r.Attempt().Since
	if a.IsDryRun() && stored.Change != nil { // It never reaches storage, which alone can vouch for the summary.
		since = stored.Change.Since
	}
	if rules.IsCurrent(obj.GetResourceVersion(), since, old.GetResourceVersion()) {
		obj.SetResourceVersion(old.GetResourceVersion())
	}
	if stored.Pending() {
		if !update.Subresource {
			if err := g.Holder.Join(ctx, a, o, a.GetOldObject(), stored.State); err != nil {
				return err
			}
		}
		update.Writer = g.Access.Writer(ctx, a.GetUserInfo(), a.GetResource(), a.GetNamespace(), a.GetName())
		update.Finalizers = obj.GetFinalizers()
		update.Unchanged = update.Sent == stored.Marks && equality.Semantic.DeepEqual(a.GetObject(), a.GetOldObject())
		update.Stale = obj.GetResourceVersion() != "" && obj.GetResourceVersion() != old.GetResourceVersion()
		update.Closed = !slices.Contains(rules.OpenSubresources, a.GetSubresource())
		observes := g.Access.Observes(a.GetUserInfo()) || g.Access.IsController(a.GetUserInfo())
		update.DropsOnly = (observes || rules.Frozen(stored.State)) && inflight.OnlyLetsGo(a.GetObject(), a.GetOldObject())
		// The namespace controller ends a deletion by status and finalize.
		update.LetsGo = observes && (update.DropsOnly || update.Subresource && stored.Deleted != nil)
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
	} else if update.Sent != (rules.Marks{}) || leave.Marks != (rules.Marks{}) {
		if err := disown(obj); err != nil {
			return err
		}
	}
	frozen := rules.Frozen(stored.State)
	switch decision.(type) {
	case rules.Fail:
		if !a.IsDryRun() {
			return inflight.ErrFails
		}
	case rules.Rewrite:
	default:
		if decision.After().Marks.Stamp(obj); frozen {
			break
		}
		if err := g.mutate(ctx, a, o); err != nil {
			return err
		}
	}
	if reveal, ok := decision.(rules.Reveal); ok && !frozen {
		if err := g.admitReveal(ctx, w, reveal, a, o); err != nil {
			return w.Deny(refusal(err, a))
		}
	}
	w.Decision.After().Marks.StampForValidation(obj)
	repeatPicks(ctx, a, o)
	if stored.State == nil || update.Subresource || inflight.Is[rules.Fail](w) {
		return nil
	}
	return editAsCreate(ctx, w, a, o)
}
