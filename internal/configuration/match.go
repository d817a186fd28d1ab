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
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/object"

	"github.com/vestibule/vestibule/initialization"
)

var errNotHideable = errors.New("a rule names this resource, but the server does not store it where it could be hidden; remove the rule")

// Match returns the steps for a create, in order and with their policies. An error is ready for the client.
//
// Stored says whether the resource's storage can hide objects. If it cannot, Match does not wait for
// the configuration to load, wildcards skip the resource, and a rule that names it refuses the create.
func (s *Store) Match(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, stored bool) ([]initialization.Step, error) {
	if a.GetSubresource() != "" {
		return nil, nil
	}
	current := s.current.Load()
	if stored && !s.CannotWait(a.GetResource().GroupResource(), a.GetNamespace(), a.GetName()) {
		var err error
		if current, err = s.loaded(ctx); err != nil {
			return nil, err
		}
	}
	candidates := current.candidates(a.GetResource().GroupResource())
	if len(candidates) == 0 {
		return nil, nil
	}
	return s.newRequest(a, o, stored).steps(ctx, candidates)
}

// request is one object being matched.
type request struct {
	*Store
	attributes admission.Attributes
	objects    admission.ObjectInterfaces
	stored     bool
	converted  []*admission.VersionedAttributes
	budget     int64 // what conditions may still cost
	// inVersion, if set, supplies what conditions see.
	inVersion func() (*admission.VersionedAttributes, error)
}

func (s *Store) newRequest(a admission.Attributes, o admission.ObjectInterfaces, stored bool) *request {
	return &request{Store: s, attributes: a, objects: o, stored: stored, budget: conditionBudget}
}

// outcome is whether an entry matches a create.
type outcome int

const (
	missed outcome = iota
	matched
	// undecided is a broken condition under Ignore. The step is added, since a creator can break one at will.
	undecided
)

func (r *request) steps(ctx context.Context, candidates []candidate) ([]initialization.Step, error) {
	var steps []initialization.Step
	var outcomes []outcome
	for _, c := range candidates {
		earlier := slices.IndexFunc(steps, func(step initialization.Step) bool { return step.Name == c.step.Name })
		if earlier >= 0 && outcomes[earlier] == matched {
			continue
		}
		result, err := r.match(ctx, c)
		switch {
		case err != nil:
			return nil, err
		case result == missed:
		case earlier >= 0: // Either entry may be the one that applies.
			steps[earlier], outcomes[earlier] = strictest(steps[earlier], c.newStep()), result
		case !r.stored:
			return nil, r.refuse(c, errNotHideable)
		case len(steps) == initialization.MaxSteps:
			return nil, r.refuse(c, fmt.Errorf("more than %d initializers match this object; narrow their rules", initialization.MaxSteps))
		default:
			steps, outcomes = append(steps, c.newStep()), append(outcomes, result)
		}
	}
	return steps, nil
}

func (r *request) match(ctx context.Context, c candidate) (outcome, error) {
	if selected, err := r.selected(c); !selected {
		return missed, err
	}
	switch {
	case len(c.invalid) > 0:
		return r.broken(c, c.invalid.ToAggregate())
	case len(c.conditions) == 0:
		return matched, nil
	}
	versioned, err := r.convert(c)
	if err != nil {
		return missed, apierrors.NewInternalError(err)
	}
	// Without a policy, the matcher returns every error.
	result := matchconditions.NewMatcher(budgeted{c.conditions, &r.budget}, nil, "initializer", "admit", c.step.Name).Match(ctx, versioned, nil, r.authorizer)
	switch {
	case ctx.Err() != nil: // an interrupted condition is neither a denial nor a reason to skip the step
		return missed, apierrors.NewTimeoutError("the request ended while its initializers were being matched", 0)
	case result.Error != nil:
		return r.broken(c, fmt.Errorf("matchConditions: %w", result.Error))
	case result.Matches:
		return matched, nil
	}
	return missed, nil
}

// broken applies the failure policy of an entry that cannot tell whether it matches.
func (r *request) broken(c candidate, reason error) (outcome, error) {
	switch {
	case c.step.FailurePolicy != admissionregistrationv1.Ignore:
		return missed, r.refuse(c, reason)
	case c.runnable:
		return undecided, nil
	}
	return missed, nil
}

// selected reports whether the entry's rules and selectors match.
func (r *request) selected(c candidate) (bool, error) {
	if !slices.ContainsFunc(c.covering, r.selectedBy) {
		return false, nil
	}
	matches, err := (&object.Matcher{}).MatchObjectSelector(c.entry, r.attributes)
	if err == nil && matches && !c.namespaceSelector.Empty() {
		if r.namespaces == nil {
			return false, r.refuse(c, errors.New("it has a namespaceSelector, but this server cannot read namespaces"))
		}
		matches, err = r.namespaces.MatchNamespaceSelector(c.entry, r.attributes)
	}
	if err != nil {
		return false, err
	}
	return matches, nil
}

// selectedBy decides what the index cannot, for a rule that covers the resource.
func (r *request) selectedBy(rule admissionregistrationv1.Rule) bool {
	resource := r.attributes.GetResource().GroupResource()
	if (!r.stored || isHelmRecord(r.attributes.GetObject())) && !slices.Contains(rule.Resources, resource.Resource) {
		return false
	}
	if r.spares(rule, resource, r.attributes.GetNamespace(), r.attributes.GetName()) {
		return false
	}
	// The attributes of a Namespace carry its own name as their namespace.
	namespaced := r.attributes.GetNamespace() != "" && resource != corev1.Resource("namespaces")
	return inScope(rule, namespaced)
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

func (r *request) convert(c candidate) (*admission.VersionedAttributes, error) {
	if r.inVersion != nil {
		return r.inVersion()
	}
	kind := r.kindFor(c)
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
	return admission.NewForbidden(r.attributes, fmt.Errorf("%s of %s: %w", c.title(), c.origin, reason))
}
