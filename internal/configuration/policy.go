package configuration

import (
	"context"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

// PolicyFor returns the step for an initializer that a client has named, for the create a.
//
// It has the policy of the entry of that name that matches the create. If none does, it has the strictest
// of those whose rules cover the resource, or else of all of that name, or else the defaults.
func (s *Store) PolicyFor(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, name string) (initialization.Step, error) {
	current, err := s.loaded(ctx)
	if err != nil {
		return initialization.Step{}, err
	}
	covering := slices.DeleteFunc(slices.Clone(current.candidates(a.GetResource().GroupResource())), func(c candidate) bool { return c.step.Name != name })
	if len(covering) > 1 {
		matching, err := s.newRequest(a, o, true).steps(ctx, covering)
		if err != nil && !apierrors.IsForbidden(err) { // A broken entry leaves it open which one matches.
			return initialization.Step{}, err
		}
		if len(matching) > 0 {
			return matching[0], nil
		}
	}

	var named []initialization.Step
	for _, c := range covering {
		named = append(named, c.newStep())
	}
	if len(covering) == 0 {
		for _, e := range current.entries {
			if e.step.Name == name {
				named = append(named, e.newStep())
			}
		}
	}
	if len(named) == 0 {
		return stepOf(v1alpha1.Initializer{Name: name}), nil
	}
	step := named[0]
	for _, other := range named[1:] {
		step = strictest(step, other)
	}
	return step, nil
}

// strictest returns a step that lets through no more than either of two. If they have no subject in common,
// those of the first stand, so that an API object cannot take over a step that a file imposes.
func strictest(first, second initialization.Step) initialization.Step {
	step := first
	switch ignore := admissionregistrationv1.Ignore; {
	case first.FailurePolicy == ignore && second.FailurePolicy == ignore:
		step.TimeoutSeconds = max(first.TimeoutSeconds, second.TimeoutSeconds)
	case first.FailurePolicy == ignore:
		step.FailurePolicy, step.TimeoutSeconds = second.FailurePolicy, second.TimeoutSeconds
	case second.FailurePolicy != ignore:
		step.TimeoutSeconds = min(first.TimeoutSeconds, second.TimeoutSeconds)
	}

	common := slices.DeleteFunc(slices.Clone(first.Subjects), func(s rbacv1.Subject) bool {
		return !slices.ContainsFunc(second.Subjects, func(other rbacv1.Subject) bool {
			other.APIGroup = s.APIGroup // It is optional, and says nothing that the kind does not.
			return other == s
		})
	})
	if len(first.Subjects) == 0 {
		step.Subjects = second.Subjects
	} else if len(common) > 0 {
		step.Subjects = common
	}
	return step
}
