package configuration

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

// validator refuses a configuration for what its schema cannot see, and warns of one that would do nothing.
type validator struct {
	*admission.Handler
	store *Store
	seen  *observer
}

var _ admission.ValidationInterface = &validator{}

func (v *validator) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	object, ok := a.GetObject().(*unstructured.Unstructured)
	if !ok || a.GetResource().GroupResource() != v1alpha1.InitializerConfigurations.GroupResource() || a.GetSubresource() != "" {
		return nil
	}
	c, err := decode(object)
	if old, ok := a.GetOldObject().(*unstructured.Unstructured); ok && digestOf(old) == c.digest {
		return nil // One that was stored with a fault can still lose its finalizers.
	}
	c.entries = v.store.admitted.take(c, err)
	if errs := faults(c.entries); len(errs) > 0 {
		return apierrors.NewInvalid(a.GetKind().GroupKind(), object.GetName(), errs)
	}
	if !a.IsDryRun() {
		v.store.admitted.keep(c)
	}

	if v.store.api == nil {
		warning.AddWarning(ctx, "", "this configuration gates nothing here, because the admission plugin Initializers is off")
		return nil
	}
	view := v.store.view(v.seen)
	var found []problem
	for _, e := range c.entries {
		step := view.statusOf(e)
		known := c.object.Status.Initializers
		if e.isCheck {
			known = c.object.Status.Checks
		}
		for _, earlier := range known { // The initializer may be connected to another replica.
			if earlier.Name == step.Name {
				step.Watched = slices.Concat(step.Watched, earlier.Watched)
			}
		}
		found = append(found, view.problemsOf(e, step)...)
	}
	for _, p := range found[:min(len(found), maxReported)] {
		warning.AddWarning(ctx, "", p.message)
	}
	return nil
}
