// Package initializers is the admission plugin that makes a new object wait for its initializers.
//
// It needs the storage filter and the held create that package options installs, so it is
// registered there, and cannot be added to upstream's options or served as a webhook.
package initializers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate"
	"github.com/vestibule/vestibule/internal/gate/auditkey"
	"github.com/vestibule/vestibule/internal/gate/guard"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/ticket"
)

// PluginName is the plugin's name in --enable-admission-plugins and --disable-admission-plugins.
const PluginName = guard.PluginName

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) {
	plugins.Register(PluginName, func(io.Reader) (admission.Interface, error) { return &plugin{}, nil })
}

type plugin struct{ gate *gate.Gate }

var (
	_ admission.MutationInterface       = &plugin{}
	_ admission.InitializationValidator = &plugin{}
)

func (*plugin) Handles(operation admission.Operation) bool { return operation == admission.Create }

func (p *plugin) SetGate(g *gate.Gate) { p.gate = g }

func (p *plugin) ValidateInitialization() error {
	if p.gate == nil {
		return errors.New("it works only in a server that is set up with Vestibule's options.AdmissionOptions")
	}
	return nil
}

// Admit gives a new object its steps. The guard has taken off whatever marks it came with, and left the creator's in the verdict.
func (p *plugin) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	obj, err := meta.Accessor(a.GetObject())
	if err != nil {
		return err
	}
	resource, t := a.GetResource().GroupResource(), ticket.From(ctx)
	if v := t.Verdict(resource); v != nil {
		steps, err := p.chosenSteps(ctx, a, o, *v.Claim)
		if err != nil || len(steps) == 0 {
			v.Bypassed = true
			return err
		}
		return p.begin(ctx, t, a, o, obj, steps, true)
	}
	if isMirrorPod(a, obj) {
		audit.AddAuditAnnotation(ctx, auditkey.Bypassed, "all: a node's mirror pod")
		t.SetVerdict(&ticket.Verdict{Resource: resource, Bypassed: true})
		return nil
	}
	steps, err := p.gate.Configuration.Match(ctx, a, o, p.gate.Stores(resource))
	if err != nil || len(steps) == 0 {
		return err
	}
	return p.begin(ctx, t, a, o, obj, steps, false)
}

func (p *plugin) begin(ctx context.Context, t *ticket.Ticket, a admission.Attributes, o admission.ObjectInterfaces, obj metav1.Object, steps []initialization.Step, explicit bool) error {
	if t == nil {
		return apierrors.NewInternalError(errors.New("this create cannot wait for its initializers: BuildHandlerChainFunc was replaced after the admission options were applied"))
	}
	if i := slices.IndexFunc(obj.GetFinalizers(), rules.IsCleanUp); i >= 0 {
		return apierrors.NewInvalid(a.GetKind().GroupKind(), a.GetName(), field.ErrorList{field.Invalid(
			field.NewPath("metadata", "finalizers").Index(i), obj.GetFinalizers()[i], "only initializers may add a finalizer with this prefix; remove it")})
	}
	origin := rules.Origin{Creator: creator(a), Version: a.GetResource().Version, Explicit: explicit, Finalizers: obj.GetFinalizers(), Nonce: rand.Text()}
	if !t.OptedIn && !a.IsDryRun() {
		if err := p.gate.Desk.Enter(ctx, a, o); err != nil {
			return err
		}
		if obj.GetName() == "" {
			origin.WithdrawAt = t.WaitEnds
		} else {
			origin.Request = t.Digest(a.GetUserInfo())
		}
	}
	state := rules.Begin(steps, origin, time.Now())
	marks, err := rules.MarksFor(state)
	if err != nil {
		return err
	}
	if !a.IsDryRun() { // Its output is a manifest, which people give to a create.
		marks.StampForValidation(obj)
	}
	t.SetVerdict(&ticket.Verdict{Resource: a.GetResource().GroupResource(), To: marks, New: state})

	list := names(steps)
	audit.AddAuditAnnotation(ctx, auditkey.Gated, strings.Join(list, ","))
	if a.IsDryRun() {
		warning.AddWarning(ctx, "", fmt.Sprintf("these initializers would run before the object appears, and may change or reject it: %s", strings.Join(list, ", ")))
	}
	return nil
}

func names(steps []initialization.Step) []string {
	list := make([]string, len(steps))
	for i, step := range steps {
		list[i] = step.Name
	}
	return list
}
