package admissionregistration

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func validatingBindings(params parameters) store.Resource[*v1.ValidatingAdmissionPolicyBinding] {
	return store.Resource[*v1.ValidatingAdmissionPolicyBinding]{
		Name:   "validatingadmissionpolicybindings",
		Object: &v1.ValidatingAdmissionPolicyBinding{}, List: &v1.ValidatingAdmissionPolicyBindingList{},
		Default: func(b *v1.ValidatingAdmissionPolicyBinding) { defaultMatch(b.Spec.MatchResources) },
		Prepare: countGenerations(func(b *v1.ValidatingAdmissionPolicyBinding) v1.ValidatingAdmissionPolicyBindingSpec { return b.Spec }),
		Validate: func(b *v1.ValidatingAdmissionPolicyBinding) field.ErrorList {
			return append(validateBinding(b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources), validateActions(b.Spec.ValidationActions)...)
		},
		ValidateAccess: func(ctx context.Context, b *v1.ValidatingAdmissionPolicyBinding) field.ErrorList {
			return params.validateReference(ctx, b.Spec.ParamRef, func() *v1.ParamKind {
				policy, err := params.self.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, b.Spec.PolicyName, metav1.GetOptions{})
				if err != nil {
					return nil
				}
				return policy.Spec.ParamKind
			})
		},
		Columns: bindingColumns(func(b *v1.ValidatingAdmissionPolicyBinding) (string, *v1.ParamRef) {
			return b.Spec.PolicyName, b.Spec.ParamRef
		}),
	}
}

func mutatingBindings(params parameters) store.Resource[*v1.MutatingAdmissionPolicyBinding] {
	return store.Resource[*v1.MutatingAdmissionPolicyBinding]{
		Name:   "mutatingadmissionpolicybindings",
		Object: &v1.MutatingAdmissionPolicyBinding{}, List: &v1.MutatingAdmissionPolicyBindingList{},
		Default: func(b *v1.MutatingAdmissionPolicyBinding) { defaultMatch(b.Spec.MatchResources) },
		Prepare: countGenerations(func(b *v1.MutatingAdmissionPolicyBinding) v1.MutatingAdmissionPolicyBindingSpec { return b.Spec }),
		Validate: func(b *v1.MutatingAdmissionPolicyBinding) field.ErrorList {
			return append(validateBinding(b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources),
				validateNoDelete(b.Spec.MatchResources, field.NewPath("spec", "matchResources"))...)
		},
		ValidateAccess: func(ctx context.Context, b *v1.MutatingAdmissionPolicyBinding) field.ErrorList {
			return params.validateReference(ctx, b.Spec.ParamRef, func() *v1.ParamKind {
				policy, err := params.self.AdmissionregistrationV1().MutatingAdmissionPolicies().Get(ctx, b.Spec.PolicyName, metav1.GetOptions{})
				if err != nil {
					return nil
				}
				return policy.Spec.ParamKind
			})
		},
		Columns: bindingColumns(func(b *v1.MutatingAdmissionPolicyBinding) (string, *v1.ParamRef) {
			return b.Spec.PolicyName, b.Spec.ParamRef
		}),
	}
}

func bindingColumns[T store.Object](refers func(T) (policy string, params *v1.ParamRef)) apigroup.Table[T] {
	return apigroup.Table[T]{
		{Name: "PolicyName", Description: "The policy that is bound.", Cell: func(b T) string {
			policy, _ := refers(b)
			return policy
		}},
		{Name: "ParamRef", Description: "The objects that are its parameters.", Cell: func(b T) string {
			switch _, params := refers(b); {
			case params == nil:
				return unset
			case params.Name == "":
				return metav1.FormatLabelSelector(params.Selector)
			default:
				return cmp.Or(params.Namespace, "*") + "/" + params.Name
			}
		}},
	}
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
		apigroup.Invalid(path.Child("name"), params.Name, content.IsPathSegmentName(params.Name)),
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
