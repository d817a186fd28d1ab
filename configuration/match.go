package configuration

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/object"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

// Match returns the steps for a create, in order and with their policies. An error is ready for the client.
//
// Stored says whether the resource's storage can hide objects. If it cannot, Match does not wait for
// the configuration to load, wildcards skip the resource, and a rule that names it refuses the create.
func (s *Store) Match(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, stored bool) ([]initialization.Step, error) {
	if a.GetSubresource() != "" {
		return nil, nil
	}
	current := s.current.Load()
	if stored {
		var err error
		if current, err = s.loaded(ctx); err != nil {
			return nil, err
		}
	}
	candidates := current.candidates(a.GetResource().GroupResource())
	if len(candidates) == 0 {
		return nil, nil
	}

	r := request{Store: s, attributes: a, objects: o, stored: stored}
	var steps []initialization.Step
	for _, c := range candidates {
		if slices.ContainsFunc(steps, func(step initialization.Step) bool { return step.Name == c.step.Name }) {
			continue
		}
		matches, err := r.matches(ctx, c)
		switch {
		case err != nil:
			return nil, err
		case !matches:
			continue
		case !stored:
			return nil, r.refuse(c, errors.New("a rule names this resource, but the server does not store it where it could be hidden; remove the rule"))
		case len(steps) == initialization.MaxSteps:
			return nil, r.refuse(c, fmt.Errorf("more than %d initializers match this object; narrow their rules", initialization.MaxSteps))
		}
		steps = append(steps, c.newStep())
	}
	return steps, nil
}

// Policy returns the step for an initializer that a client has named: the first configured under
// that name whose rules cover resource, or else the first of that name, or else one with the defaults.
func (s *Store) Policy(ctx context.Context, resource schema.GroupResource, name string) (initialization.Step, error) {
	current, err := s.loaded(ctx)
	if err != nil {
		return initialization.Step{}, err
	}
	for _, c := range current.candidates(resource) {
		if c.step.Name == name {
			return c.newStep(), nil
		}
	}
	for _, e := range current.entries {
		if e.step.Name == name {
			return e.newStep(), nil
		}
	}
	return stepOf(v1alpha1.Initializer{Name: name}), nil
}

// request is one create being matched.
type request struct {
	*Store
	attributes admission.Attributes
	objects    admission.ObjectInterfaces
	stored     bool
	converted  []*admission.VersionedAttributes
}

func (r *request) matches(ctx context.Context, c candidate) (bool, error) {
	if !slices.ContainsFunc(c.covering, r.selectedBy) {
		return false, nil
	}
	if matches, err := (&object.Matcher{}).MatchObjectSelector(c.entry, r.attributes); err != nil {
		return false, err
	} else if !matches {
		return false, nil
	}
	if !c.namespaceSelector.Empty() {
		if r.namespaces == nil {
			return false, r.refuse(c, errors.New("it has a namespaceSelector, but this server cannot read namespaces"))
		}
		if matches, err := r.namespaces.MatchNamespaceSelector(c.entry, r.attributes); err != nil {
			return false, err
		} else if !matches {
			return false, nil
		}
	}

	switch {
	case c.invalid != nil && c.step.FailurePolicy == admissionregistrationv1.Ignore:
		return false, nil
	case c.invalid != nil:
		return false, r.refuse(c, c.invalid)
	case c.conditions == nil:
		return true, nil
	}
	versioned, err := r.convert(r.kindFor(c))
	if err != nil {
		return false, apierrors.NewInternalError(err)
	}
	result := c.conditions.Match(ctx, versioned, nil, r.authorizer)
	if ctx.Err() != nil { // an interrupted condition is neither a denial nor a reason to skip the step
		return false, apierrors.NewTimeoutError("the request ended while its initializers were being matched", 0)
	}
	if result.Error != nil {
		return false, r.refuse(c, fmt.Errorf("matchConditions: %w", result.Error))
	}
	return result.Matches, nil
}

// selectedBy decides what the index cannot, for a rule that covers the resource.
func (r *request) selectedBy(rule admissionregistrationv1.Rule) bool {
	resource := r.attributes.GetResource().GroupResource()
	if !r.stored && !slices.Contains(rule.Resources, resource.Resource) {
		return false
	}
	// The attributes of a Namespace carry its own name as their namespace.
	namespaced := r.attributes.GetNamespace() != "" && resource != corev1.Resource("namespaces")
	switch {
	case rule.Scope == nil:
		return true
	case *rule.Scope == admissionregistrationv1.NamespacedScope:
		return namespaced
	case *rule.Scope == admissionregistrationv1.ClusterScope:
		return !namespaced
	}
	return true
}

// kindFor returns the version that c's conditions were written for: the request's if a rule
// lists it, and otherwise the first listed one that the server has.
func (r *request) kindFor(c candidate) schema.GroupVersionKind {
	resource := r.attributes.GetResource()
	var versions []string
	for _, rule := range c.covering {
		if r.selectedBy(rule) {
			versions = append(versions, rule.APIVersions...)
		}
	}
	if !listed(versions, resource.Version) {
		for _, version := range versions {
			if kind := r.objects.GetEquivalentResourceMapper().KindFor(resource.GroupResource().WithVersion(version), ""); !kind.Empty() {
				return kind
			}
		}
	}
	return r.attributes.GetKind()
}

func (r *request) convert(kind schema.GroupVersionKind) (*admission.VersionedAttributes, error) {
	for _, versioned := range r.converted {
		if versioned.VersionedKind == kind {
			return versioned, nil
		}
	}
	versioned, err := admission.NewVersionedAttributes(r.attributes, kind, r.objects)
	if err == nil {
		r.converted = append(r.converted, versioned)
	}
	return versioned, err
}

func (r *request) refuse(c candidate, reason error) error {
	return admission.NewForbidden(r.attributes, fmt.Errorf("initializer %q of %s: %w", c.step.Name, c.origin, reason))
}
