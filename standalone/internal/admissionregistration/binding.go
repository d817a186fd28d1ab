package admissionregistration

import (
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func validatingBindings() store.Resource[*v1.ValidatingAdmissionPolicyBinding] {
	return store.Resource[*v1.ValidatingAdmissionPolicyBinding]{
		Name:   "validatingadmissionpolicybindings",
		Object: &v1.ValidatingAdmissionPolicyBinding{}, List: &v1.ValidatingAdmissionPolicyBindingList{},
		Default: func(b *v1.ValidatingAdmissionPolicyBinding) { defaultMatch(b.Spec.MatchResources) },
		Prepare: countGenerations(func(b *v1.ValidatingAdmissionPolicyBinding) v1.ValidatingAdmissionPolicyBindingSpec { return b.Spec }),
		Validate: func(b *v1.ValidatingAdmissionPolicyBinding) field.ErrorList {
			return append(validateBinding(b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources), validateActions(b.Spec.ValidationActions)...)
		},
		Columns: policyColumn(func(b *v1.ValidatingAdmissionPolicyBinding) string { return b.Spec.PolicyName }),
	}
}

func mutatingBindings() store.Resource[*v1.MutatingAdmissionPolicyBinding] {
	return store.Resource[*v1.MutatingAdmissionPolicyBinding]{
		Name:   "mutatingadmissionpolicybindings",
		Object: &v1.MutatingAdmissionPolicyBinding{}, List: &v1.MutatingAdmissionPolicyBindingList{},
		Default: func(b *v1.MutatingAdmissionPolicyBinding) { defaultMatch(b.Spec.MatchResources) },
		Prepare: countGenerations(func(b *v1.MutatingAdmissionPolicyBinding) v1.MutatingAdmissionPolicyBindingSpec { return b.Spec }),
		Validate: func(b *v1.MutatingAdmissionPolicyBinding) field.ErrorList {
			return append(validateBinding(b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources),
				validateNoDelete(b.Spec.MatchResources, field.NewPath("spec", "matchResources"))...)
		},
		Columns: policyColumn(func(b *v1.MutatingAdmissionPolicyBinding) string { return b.Spec.PolicyName }),
	}
}

func policyColumn[T store.Object](name func(T) string) apigroup.Table[T] {
	return apigroup.Table[T]{{Name: "Policy", Description: "The policy that is bound.", Cell: name}}
}

func validateBinding(policy string, params *v1.ParamRef, match *v1.MatchResources) field.ErrorList {
	path := field.NewPath("spec")
	errs := append(apigroup.Invalid(path.Child("policyName"), policy, validation.IsDNS1123Subdomain(policy)),
		validateMatch(match, path.Child("matchResources"))...)
	if params == nil {
		return errs
	}
	path = path.Child("paramRef")
	if (params.Name == "") == (params.Selector == nil) {
		errs = append(errs, field.Required(path, "exactly one of name and selector"))
	}
	return slices.Concat(errs,
		validateSelector(params.Selector, path.Child("selector")),
		apigroup.OneOf(path.Child("parameterNotFoundAction"), params.ParameterNotFoundAction, v1.AllowAction, v1.DenyAction),
	)
}

func validateActions(actions []v1.ValidationAction) field.ErrorList {
	path := field.NewPath("spec", "validationActions")
	if len(actions) == 0 {
		return field.ErrorList{field.Required(path, "at least one of Deny, Warn and Audit")}
	}
	var errs field.ErrorList
	for i := range actions {
		errs = append(errs, apigroup.OneOf(path.Index(i), &actions[i], v1.Deny, v1.Warn, v1.Audit)...)
		if slices.Contains(actions[:i], actions[i]) {
			errs = append(errs, field.Duplicate(path.Index(i), actions[i]))
		}
	}
	if slices.Contains(actions, v1.Deny) && slices.Contains(actions, v1.Warn) {
		errs = append(errs, field.Invalid(path, actions, "must not hold both Deny and Warn"))
	}
	return errs
}
