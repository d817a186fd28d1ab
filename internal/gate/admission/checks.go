package admission

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// checkCreate holds a new object that waits for no initializer, if it needs checks. Only now does it have its final form.
// The store may ask again, with another generated name.
func (g *Guard) checkCreate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	r, resource := inflight.From(ctx), a.GetResource().GroupResource()
	var unchecked rules.Decision = rules.Leave{}
	if w := r.Write(resource); w != nil {
		if w.First != nil {
			w.Decision, w.First, w.Stored = w.First, nil, rules.Object{}
		}
		unchecked = cmp.Or(w.Unchecked, w.Decision)
	}
	_, waits := unchecked.(rules.Hold)
	if waits && !a.IsDryRun() {
		return nil
	}
	need, err := g.needed(ctx, a, o, nil)
	if err != nil || len(need.Checks) == 0 || a.IsDryRun() {
		return err
	}
	event := rules.Admitted{Decision: unchecked, Create: g.newCreate(ctx, a), Needed: need.Checks, Nonce: rand.Text()}
	if slices.ContainsFunc(need.Checks, func(c initialization.Check) bool { return c.Quick }) {
		if err := g.Holder.JoinNamesake(ctx, a, o); err != nil { // A retry waits for its first try's calls.
			return err
		}
		g.Pusher.QuickChecks(ctx, a.GetResource(), event.Needed, event.Nonce, need.Review)
	}
	decision, err := rules.Decide(rules.Object{}, event, g.Clock.Now())
	if err != nil {
		return err
	}
	switch decision.(type) {
	case rules.Fail:
		return g.neverStored(ctx, a.GetResource(), metaOf(a.GetObject()), rules.Object{}, decision)
	case rules.Hold:
		if err := g.enter(ctx, a, o); err != nil {
			return err
		}
		audit.AddAuditAnnotation(ctx, record.AuditGated, initialization.ChecksStep)
	}
	r.SetWrite(&inflight.Write{Resource: resource, Decision: decision, Unchecked: unchecked})
	return nil
}

// checkReveal turns a reveal into a move to the object's checks, unless all that it needs have passed it as it is.
func (g *Guard) checkReveal(ctx context.Context, w *inflight.Write, reveal rules.Reveal, a admission.Attributes, o admission.ObjectInterfaces) error {
	object := a.GetObject().DeepCopyObject()
	rules.CarryOut(reveal, metaOf(object))
	write := g.writeOf(a, o, nil, object)
	write.User = rules.Creator(reveal.State)
	need, err := g.Checks.Needed(ctx, write)
	if err != nil {
		return waitOut(err, "checks")
	}
	event := rules.Admitted{Decision: reveal, Needed: need.Checks, Nonce: rand.Text()}
	if !rules.Frozen(w.Stored.State) && !a.IsDryRun() {
		g.Pusher.QuickChecks(ctx, write.Resource, event.Needed, event.Nonce, need.Review)
	}
	stored := w.Stored
	stored.Finalizers = metaOf(a.GetObject()).GetFinalizers() // If a quick check rejects it, the last initializer must still clean up.
	decision, err := rules.Decide(stored, event, g.Clock.Now())
	if err == nil {
		w.Decision = decision
	}
	return refusal(err, a)
}

// needed returns the checks that a create or an update needs. A dry run calls none, so its author is told of them.
func (g *Guard) needed(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, old runtime.Object) (*guarded.Need, error) {
	need, err := g.Checks.Needed(ctx, g.writeOf(a, o, old, a.GetObject()))
	if err != nil {
		return nil, err
	}
	if a.IsDryRun() && len(need.Checks) > 0 {
		warning.AddWarning(ctx, "", "this would wait for "+rules.NameChecks(need.Checks)+", which may reject it")
	}
	return need, nil
}

// warnOfChecks is for a dry run of an update, which never reaches the storage that would stage it.
func (g *Guard) warnOfChecks(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	switch old := a.GetOldObject(); {
	case isPending(old):
	case a.GetSubresource() == "" || a.GetSubresource() == "status":
		_, err := g.needed(ctx, a, o, old)
		return err
	case a.GetSubresource() == "scale": // Only its store knows which field it would change.
		configured, _ := g.Checks.Configuration.Checks(ctx, a.GetResource().GroupResource(), false)
		var checks []initialization.Check
		for _, c := range configured {
			checks = append(checks, c.Unopened)
		}
		if len(checks) > 0 {
			warning.AddWarning(ctx, "", "this may wait for "+rules.NameChecks(checks)+", if the object matches and its replicas are guarded")
		}
	}
	return nil
}

func (g *Guard) writeOf(a admission.Attributes, o admission.ObjectInterfaces, old, object runtime.Object) guarded.Write {
	w := guarded.Write{Resource: a.GetResource(), User: a.GetUserInfo(), Backend: g.Checks.Tracker.BackendFor(a.GetResource()), Old: old, New: object, Objects: o}
	if w.User == nil {
		w.User = &user.DefaultInfo{Name: user.Anonymous}
	}
	return w
}

// deferredQuota leaves the charge to storage, which makes none for a change that it stages, or an object that a quick step rejects.
type deferredQuota struct{ admission.Interface }

func (q deferredQuota) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	r := inflight.From(ctx)
	attempt := r.Attempt()
	if a.GetResource().GroupResource() == corev1.Resource("pods") && a.GetSubresource() == "" && isPending(a.GetOldObject()) && a.GetOperation() == admission.Update {
		a = asResize{a}
	}
	if !attempt.MayStage {
		return validate(ctx, q.Interface, a, o)
	}
	attempt.Quota = func(dryRun bool) error { return validate(ctx, q.Interface, withDryRun{a, dryRun}, o) }
	r.SetAttempt(attempt)
	return nil
}

type withDryRun struct {
	admission.Attributes
	dryRun bool
}

func (a withDryRun) IsDryRun() bool { return a.dryRun }
