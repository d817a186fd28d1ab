package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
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
	t.SetHold(nil)
	if a.GetSubresource() == "" {
		if err := g.desk.Join(ctx, a, o, a.GetOldObject()); err != nil {
			return err
		}
	}
	state, unreadable := initialization.Read(old)
	about := reply.About(a.GetResource().GroupResource(), old, state)
	stored, sent := rules.MarksOf(old), rules.MarksOf(obj)
	v := &ticket.Verdict{Resource: about.Resource, UID: old.GetUID(), From: stored, Old: state, To: stored, New: state}
	applied := t != nil && t.Apply

	// A key rotation or a storage migration rewrites every object by such a write.
	if !applied && a.GetSubresource() == "" && sent == stored && equality.Semantic.DeepEqual(a.GetObject(), a.GetOldObject()) {
		v.Unchanged = true
		t.SetVerdict(v)
		stored.StampForValidation(obj)
		return nil
	}
	letsGo := g.access.Observes(a.GetUserInfo()) && access.OnlyLetsGo(a.GetObject(), a.GetOldObject())
	if !letsGo {
		if err := g.access.CheckWrite(ctx, a.GetUserInfo(), a.GetResource(), about); err != nil {
			return err
		}
	}
	// The store checks this too, but only after a mutator's denial would have failed the object.
	if version := obj.GetResourceVersion(); version != "" && version != old.GetResourceVersion() {
		return apierrors.NewConflict(about.Resource, about.Name, errors.New(registry.OptimisticLockErrorMsg))
	}

	write := rules.Write{
		User: a.GetUserInfo(), CompiledIn: t.Is(ticket.CompiledIn), Namespace: a.GetNamespace(), Deleting: old.GetDeletionTimestamp() != nil, Now: time.Now(),
		Policy: func(name string) (initialization.Step, error) {
			var step initialization.Step
			err := asCreate(ctx, v, a, o, false, func(ctx context.Context, create admission.Attributes) (err error) {
				step, err = g.configuration.PolicyFor(ctx, create, o, name)
				return err
			})
			return step, err
		},
	}
	if a.GetSubresource() == "" && sent.HasAnnotation && sent.Annotation != stored.Annotation {
		if unreadable != nil {
			return apierrors.NewConflict(about.Resource, about.Name, fmt.Errorf("its stored state cannot change, and it can only be deleted: %w", unreadable))
		}
		if err := answer(t, v, write, sent.Annotation); err != nil {
			return err
		}
	}
	edits := v.New == v.Old
	if applied && !t.OptedIn && edits && a.GetSubresource() == "" {
		return about.AppliedAgain()
	}
	if !letsGo {
		if err := rules.CheckEdit(state, write); err != nil {
			return err
		}
	}
	// As after a mutating webhook's edit, the fields stay their creator's, whose next apply must meet no conflict.
	if applied && edits && state != nil && a.GetUserInfo() != nil && state.Creator.Username == a.GetUserInfo().GetName() {
		if err := disown(obj); err != nil {
			return err
		}
	} else {
		obj.SetManagedFields(old.GetManagedFields())
	}

	t.SetVerdict(v)
	if v.Fails() {
		if v.Finalizers = obj.GetFinalizers(); len(validation.ValidateFinalizers(v.Finalizers, nil)) > 0 {
			v.Finalizers = old.GetFinalizers()
		}
		if !a.IsDryRun() {
			return ticket.ErrFails
		}
	} else {
		v.To.Stamp(obj)
		if err := g.mutate(ctx, t, a, o); err != nil {
			return err
		}
	}
	if v.Reveals() {
		if err := g.prepareReveal(ctx, v, a, o, obj); err != nil {
			return v.Deny(reply.Refusal(err, about.Resource, a.GetKind().GroupKind(), about.Name))
		}
	}
	v.To.StampForValidation(obj)
	return nil
}

// answer puts in v the state that follows from the writer's annotation.
func answer(t *ticket.Ticket, v *ticket.Verdict, write rules.Write, annotation string) error {
	answer, err := rules.Parse(annotation)
	if err != nil {
		return err
	}
	if t.Is(ticket.Server) {
		v.New, err = rules.Skip(v.Old, answer.Token, write.Deleting, write.Now)
	} else {
		v.New, err = rules.Apply(v.Old, answer, write)
	}
	if err != nil || v.New == v.Old {
		return err
	}
	v.To, err = rules.MarksFor(v.New)
	return err
}
