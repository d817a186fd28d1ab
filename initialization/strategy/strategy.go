// Package strategy lets initializers fill in required fields of a compiled-in type, and set immutable ones where its store cannot be reached.
package strategy

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// Strategy governs a store's creates and updates.
type Strategy interface {
	rest.RESTCreateStrategy
	rest.RESTUpdateStrategy
}

// An Option changes what [Wrap] does.
type Option func(*wrapper)

// Relax validates a pending object with validate, so that an initializer can fill in a required field.
// The finished object is validated in full, and fails if it is still incomplete.
func Relax(validate func(context.Context, runtime.Object) field.ErrorList) Option {
	return func(w *wrapper) { w.relaxed = validate }
}

// Wrap returns a strategy that validates an update of a pending object as a create.
// Make it both the CreateStrategy and the UpdateStrategy of the store.
//
// The gate does that by itself for a resource that is or embeds a registry.Store with no Begin hooks. Wrap the strategy of any other, or use [Relax].
func Wrap(strategy Strategy, options ...Option) Strategy {
	w := &wrapper{Strategy: strategy}
	for _, option := range options {
		option(w)
	}
	return w
}

type wrapper struct {
	Strategy
	relaxed func(context.Context, runtime.Object) field.ErrorList
}

var _ rest.DeclarativeValidationStrategy = &wrapper{}

// ValidatesPending tells the gate to leave that to the wrapper.
func (*wrapper) ValidatesPending() {}

func (w *wrapper) Validate(ctx context.Context, object runtime.Object) field.ErrorList {
	if w.relaxes(ctx, object) {
		return w.relaxed(ctx, object)
	}
	return w.Strategy.Validate(ctx, object)
}

func (w *wrapper) ValidateUpdate(ctx context.Context, object, old runtime.Object) field.ErrorList {
	if !isPending(old) {
		return w.Strategy.ValidateUpdate(ctx, object, old)
	}
	if w.relaxed != nil {
		// What is wrong even for a pending object is this writer's mistake, which it can mend.
		if errs := w.relaxed(ctx, object); len(errs) > 0 || isPending(object) {
			return errs
		}
	}
	errs := rest.ValidateCreate(ctx, object, w.Strategy)
	if write := inflight.From(ctx).LastWrite(); len(errs) > 0 && w.relaxed != nil && inflight.Is[rules.Reveal](write) {
		_ = write.Deny(w.invalid(object, errs)) // The store makes the writer's error from errs.
	}
	return errs
}

func (w *wrapper) invalid(object runtime.Object, errs field.ErrorList) error {
	var kind schema.GroupKind
	if kinds, _, err := w.ObjectKinds(object); err == nil {
		kind = kinds[0].GroupKind()
	}
	name, _ := meta.NewAccessor().Name(object)
	return apierrors.NewInvalid(kind, name, errs)
}

// ValidateDeclaratively keeps the wrapped strategy's declarative validation, wherever its own validation ran.
func (w *wrapper) ValidateDeclaratively(ctx context.Context, object, old runtime.Object, errs field.ErrorList,
	op operation.Type, config rest.DeclarativeValidationConfig,
) field.ErrorList {
	inner, ok := w.Strategy.(rest.DeclarativeValidationStrategy)
	if !ok || w.relaxes(ctx, object) || isPending(old) {
		return errs
	}
	return inner.ValidateDeclaratively(ctx, object, old, errs, op, config)
}

func (w *wrapper) DeclarativeValidationConfig(ctx context.Context, object, old runtime.Object) rest.DeclarativeValidationConfig {
	if inner, ok := w.Strategy.(rest.DeclarativeValidationStrategy); ok {
		return inner.DeclarativeValidationConfig(ctx, object, old)
	}
	return rest.DeclarativeValidationConfig{}
}

// relaxes reports whether the object will be stored as pending. In a dry run only the decision says so.
func (w *wrapper) relaxes(ctx context.Context, object runtime.Object) bool {
	return w.relaxed != nil && (isPending(object) || inflight.Is[rules.Hold](inflight.From(ctx).LastWrite()))
}

func isPending(object runtime.Object) bool {
	obj, err := meta.Accessor(object)
	return err == nil && initialization.IsPending(obj)
}
