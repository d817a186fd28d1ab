package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/generic/registry"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/access"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/ticket"
)

// admitPending decides a write to a pending object. The mutators see the marks that will be stored, and cannot change them.
func (g *Guard) admitPending(ctx context.Context, t *ticket.Ticket, a admission.Attributes, o admission.ObjectInterfaces, obj, old metav1.Object) error {
	t.SetVerdict(nil)
	state, unreadable := initialization.Read(old)
	about := reply.About(a.GetResource().GroupResource(), old, state)
	if err := g.checkPermission(ctx, a, about); err != nil {
		return err
	}
	// The store checks this too, but only after a mutator's denial would have failed the object.
	if version := obj.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(about.Resource, about.Name, errors.New(registry.OptimisticLockErrorMsg))
	}

	stored, sent := rules.MarksOf(old), rules.MarksOf(obj)
	v := &ticket.Verdict{Resource: about.Resource, UID: old.GetUID(), From: stored, Old: state, To: stored, New: state}
	if a.GetSubresource() == "" && sent.HasAnnotation && sent.Annotation != stored.Annotation {
		if unreadable != nil {
			return apierrors.NewConflict(about.Resource, about.Name, fmt.Errorf("its stored state cannot change, and it can only be deleted: %w", unreadable))
		}
		if err := g.answer(ctx, t, v, a, sent.Annotation, old.GetDeletionTimestamp() != nil); err != nil {
			return err
		}
	}
	applied := t != nil && t.Apply
	if applied && !t.OptedIn && v.New == v.Old && a.GetSubresource() == "" {
		return about.AppliedAgain()
	}
	if sent != stored || applied {
		if err := disown(obj); err != nil {
			return err
		}
	}

	t.SetVerdict(v)
	v.To.Stamp(obj)
	if err := g.mutate(ctx, t, a, o); err != nil {
		return err
	}
	if v.Reveals() {
		if err := g.prepareReveal(ctx, v, a, o, obj); err != nil {
			return v.Deny(reply.Refusal(err, about.Resource, a.GetKind().GroupKind(), about.Name))
		}
	}
	v.To.Stamp(obj)
	return nil
}

func (g *Guard) checkPermission(ctx context.Context, a admission.Attributes, about reply.Object) error {
	writer := a.GetUserInfo()
	if g.access.Observes(writer) && access.OnlyLetsGo(a.GetObject(), a.GetOldObject()) {
		return nil
	}
	return g.access.CheckWrite(ctx, writer, a.GetResource(), about)
}

// answer puts in v the state that follows from the writer's annotation.
func (g *Guard) answer(ctx context.Context, t *ticket.Ticket, v *ticket.Verdict, a admission.Attributes, annotation string, deleting bool) error {
	answer, err := rules.Parse(annotation)
	if err != nil {
		return err
	}
	if t.Is(ticket.Server) {
		v.New, err = rules.Skip(v.Old, answer.Token, deleting, time.Now())
	} else {
		v.New, err = rules.Apply(v.Old, answer, rules.Write{
			User: a.GetUserInfo(), CompiledIn: t.Is(ticket.CompiledIn), Namespace: a.GetNamespace(), Deleting: deleting, Now: time.Now(),
			Policy: func(name string) (initialization.Step, error) { return g.configuration.Policy(ctx, v.Resource, name) },
		})
	}
	if err != nil || v.New == v.Old {
		return err
	}
	v.To, err = rules.MarksFor(v.New)
	return err
}
