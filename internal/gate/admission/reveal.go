package admission

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/outage"
)

// admitReveal runs the Go mutators on the finished object and matches it again.
// If a step now matches that has not run, the decision becomes a move to that step.
func (g *Guard) admitReveal(ctx context.Context, w *inflight.Write, reveal rules.Reveal, a admission.Attributes, o admission.ObjectInterfaces) error {
	reveal.Marks.Stamp(metaOf(a.GetObject()))
	return asCreate(relayWarnings(ctx, w), reveal.State, a, o, true, func(ctx context.Context, create admission.Attributes) error {
		if err := admit(ctx, g.revealChain, create, o); err != nil {
			return err
		}
		decision, err := rules.Decide(w.Stored, rules.Finished{Reveal: reveal, Match: func() ([]initialization.Step, error) {
			steps, err := g.Configuration.Match(ctx, create, o, true)
			return steps, waitOut(err, "further initializers")
		}}, g.Clock.Now())
		if err == nil {
			w.Decision = decision
		}
		return err
	})
}

// waitOut turns the refusal by a broken configuration, which says nothing about the object, into an outage.
func waitOut(err error, what string) error {
	if _, refused := outage.Refusal(err); refused {
		return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot tell whether the finished object needs %s; it waits, so answer again: %v", what, err))
	}
	return err
}

// policy returns the step for a name that an update adds, as the configuration has it for the object's create.
func (g *Guard) policy(ctx context.Context, stored rules.Object, a admission.Attributes, o admission.ObjectInterfaces, name string) (step initialization.Step, err error) {
	err = asCreate(ctx, stored.State, a, o, false, func(ctx context.Context, create admission.Attributes) (err error) {
		step, err = g.Configuration.PolicyFor(ctx, create, o, name)
		return err
	})
	return step, err
}

func (g *Guard) validateReveal(ctx context.Context, w *inflight.Write, reveal rules.Reveal, a admission.Attributes, o admission.ObjectInterfaces) error {
	return asCreate(relayWarnings(ctx, w), reveal.State, a, o, false, func(ctx context.Context, create admission.Attributes) error {
		if err := g.validateSchema(ctx, create, a); err != nil {
			return err
		}
		return validate(ctx, g.revealChain, create, o)
	})
}

// validateSchema holds a custom resource that initializers have edited to the rules that its definition has for creates.
// Only its store has those, so it asks by a dry run, which ends in "already exists" once they have passed.
func (g *Guard) validateSchema(ctx context.Context, create, update admission.Attributes) error {
	if custom, ok := create.GetObject().(*unstructured.Unstructured); !ok || custom.GetGeneration() <= 1 {
		return nil
	}
	own, cancel := selfcall.Apart(ctx)
	defer cancel()
	var err error
	for _, a := range []admission.Attributes{create, update} { // The creator's version may be served no more.
		custom := a.GetObject().(*unstructured.Unstructured).DeepCopy()
		custom.SetResourceVersion("")
		custom.SetManagedFields(nil)
		_, err = g.Self.Resource(a.GetResource()).Namespace(a.GetNamespace()).Create(own, custom, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationIgnore})
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	case apierrors.IsInvalid(err):
		return err
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot validate the finished object as a create; it waits, so answer again: %v", err))
}

// asCreate calls check with the update's object as its creator would have sent it: a create, in the creator's version.
func asCreate(ctx context.Context, state *initialization.State, a admission.Attributes, o admission.ObjectInterfaces, mutates bool,
	check func(context.Context, admission.Attributes) error,
) error {
	object, kind, resource := a.GetObject(), a.GetKind(), a.GetResource()
	if resource.Version != state.Version {
		// The kind is empty if that version is no longer served.
		if theirs := o.GetEquivalentResourceMapper().KindFor(resource.GroupResource().WithVersion(state.Version), ""); !theirs.Empty() {
			kind, resource.Version = theirs, state.Version
		}
	}
	// A built-in type is in its internal version whatever the request's, but a custom resource is in the request's.
	custom, isCustom := object.(runtime.Unstructured)
	converted := isCustom && kind != a.GetKind()
	if converted {
		var err error
		if object, err = o.GetObjectConvertor().ConvertToVersion(object.DeepCopyObject(), kind.GroupVersion()); err != nil {
			return err
		}
	}

	options := &metav1.CreateOptions{TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "CreateOptions"}}
	if a.IsDryRun() {
		options.DryRun = []string{metav1.DryRunAll}
	}
	creator, obj := rules.Creator(state), metaOf(object)
	version := obj.GetResourceVersion()
	obj.SetResourceVersion("")
	err := check(request.WithUser(ctx, creator),
		admission.NewAttributesRecord(object, nil, kind, a.GetNamespace(), a.GetName(), resource, "", admission.Create, options, a.IsDryRun(), creator))
	obj.SetResourceVersion(version)
	if err != nil || !converted || !mutates {
		return err
	}

	back, err := o.GetObjectConvertor().ConvertToVersion(object, a.GetKind().GroupVersion())
	if mutated, ok := back.(runtime.Unstructured); ok {
		custom.SetUnstructuredContent(mutated.UnstructuredContent())
	}
	return err
}

// relay gives a warning to the writer, and keeps it for the creator.
type relay struct {
	writer context.Context //nolint:containedctx // a recorder is given no context, and the writer's is found in this one
	mu     sync.Mutex
	write  *inflight.Write
}

func relayWarnings(ctx context.Context, w *inflight.Write) context.Context {
	return warning.WithWarningRecorder(ctx, &relay{writer: ctx, write: w})
}

func (r *relay) AddWarning(agent, text string) {
	warning.AddWarning(r.writer, agent, text)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write.Warnings = append(r.write.Warnings, text)
}
