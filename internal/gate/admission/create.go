package admission

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// sentKey is for the marks that a creator sent, on their way past the plugin's decorators.
type sentKey struct{}

// admitCreate sets the creator's marks aside, so that no mutator can forge, edit or remove them.
func (g *Guard) admitCreate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, obj metav1.Object) error {
	sent := rules.MarksOf(obj)
	if sent != (rules.Marks{}) {
		rules.Marks{}.Stamp(obj)
		if err := disown(obj); err != nil {
			return err
		}
	}
	if sent.HasAnnotation && g.initializers == nil {
		if _, err := rules.Decide(rules.Object{}, rules.Update{Sent: sent}, g.Clock.Now()); err != nil {
			return err
		}
		warning.AddWarning(ctx, "", fmt.Sprintf("annotation %s is dropped, because the admission plugin %s is off", initialization.Annotation, PluginName))
	}
	if err := g.mutate(ctx, a, o); err != nil {
		return err
	}
	if (rules.Marks{}).Stamp(obj); g.initializers == nil {
		return nil
	}
	if sent.HasAnnotation {
		ctx = context.WithValue(ctx, sentKey{}, sent)
	}
	return g.initializers.Admit(ctx, a, o)
}

// NewPlugin makes the plugin Initializers, which gives a new object its steps.
func NewPlugin(io.Reader) (admission.Interface, error) { return &plugin{}, nil }

type plugin struct{ guard *Guard }

// Initialize gives the guard to that plugin.
func (g *Guard) Initialize(other admission.Interface) {
	if p, ok := other.(*plugin); ok {
		p.guard = g
	}
}

func (p *plugin) ValidateInitialization() error {
	if p.guard == nil {
		return errors.New("it works only in a server that is set up with Vestibule's options.AdmissionOptions")
	}
	return nil
}

func (*plugin) Handles(operation admission.Operation) bool { return operation == admission.Create }

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	g, r, obj := p.guard, inflight.From(ctx), metaOf(a.GetObject())
	if r.Generated = obj.GetName() == ""; r.Own {
		return nil
	}
	resource, create := a.GetResource().GroupResource(), g.newCreate(ctx, a)
	create.Policy = func(name string) (initialization.Step, error) { return g.Configuration.PolicyFor(ctx, a, o, name) }
	create.Match = func() ([]initialization.Step, error) { return g.Configuration.Match(ctx, a, o, create.Hideable) }
	create.Sent, _ = ctx.Value(sentKey{}).(rules.Marks)
	if resource == corev1.Resource("pods") {
		_, create.MirrorPod = metadata.Annotation(obj, corev1.MirrorPodAnnotationKey)
	}
	decision, err := rules.Decide(rules.Object{}, create, g.Clock.Now())
	if err != nil {
		return err
	}

	switch d := decision.(type) {
	case rules.Leave:
		return nil
	case rules.Bypass:
		audit.AddAuditAnnotation(ctx, record.AuditBypassed, d.Why)
	case rules.Hold:
		if err := g.enter(ctx, a, o); err != nil {
			return err
		}
		announce(ctx, a, d)
		if !a.IsDryRun() { // Its output is a manifest, which people give to a create.
			d.Marks.StampForValidation(obj)
		}
	}
	r.SetWrite(&inflight.Write{Resource: resource, Decision: decision})
	return nil
}

func (g *Guard) newCreate(ctx context.Context, a admission.Attributes) rules.Create {
	r := inflight.From(ctx)
	return rules.Create{
		Writer: g.Access.Writer(ctx, a.GetUserInfo(), a.GetResource(), a.GetNamespace(), a.GetName()), Resource: a.GetResource(), Namespace: a.GetNamespace(),
		Hideable: g.Hideable(a.GetResource().GroupResource()),
		Origin: func() rules.Origin {
			origin := rules.Origin{Finalizers: metaOf(a.GetObject()).GetFinalizers(), Nonce: rand.Text()}
			if held := !r.OptedIn && !a.IsDryRun(); held && r.Generated {
				origin.WithdrawAt = r.WaitEnds
			} else if held {
				origin.Request, origin.RetryAt = r.Digest(a.GetUserInfo()), r.WaitEnds
			}
			return origin
		},
	}
}

// enter has a create wait for its object, if it is to.
func (g *Guard) enter(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	switch r := inflight.From(ctx); {
	case r.Closed():
		return apierrors.NewInternalError(errors.New("this create cannot wait for its initializers: BuildHandlerChainFunc was replaced after the admission options were applied"))
	case r.OptedIn || a.IsDryRun():
		return nil
	}
	return g.Holder.Enter(ctx, a, o)
}

// announce tells the audit log, and the author of a dry run, what the object waits for.
func announce(ctx context.Context, a admission.Attributes, hold rules.Hold) {
	names := make([]string, len(hold.State.Pending))
	for i, step := range hold.State.Pending {
		names[i] = step.Name
	}
	audit.AddAuditAnnotation(ctx, record.AuditGated, strings.Join(names, ","))
	if len(hold.LeftOut) > 0 {
		audit.AddAuditAnnotation(ctx, record.AuditBypassed, strings.Join(hold.LeftOut, ","))
	}
	if a.IsDryRun() {
		warning.AddWarning(ctx, "", "these initializers would run before the object appears, and may change or reject it: "+strings.Join(names, ", "))
	}
}
