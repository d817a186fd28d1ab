package admissionregistration

import (
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"

	"github.com/vestibule/vestibule/internal/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func validatingPolicies() store.Resource[*v1.ValidatingAdmissionPolicy] {
	count := countGenerations(func(p *v1.ValidatingAdmissionPolicy) v1.ValidatingAdmissionPolicySpec { return p.Spec })
	return store.Resource[*v1.ValidatingAdmissionPolicy]{
		Name:   "validatingadmissionpolicies",
		Object: &v1.ValidatingAdmissionPolicy{}, List: &v1.ValidatingAdmissionPolicyList{},
		Default: func(p *v1.ValidatingAdmissionPolicy) {
			store.Default(&p.Spec.FailurePolicy, v1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Prepare: func(p, old *v1.ValidatingAdmissionPolicy) {
			p.Status = v1.ValidatingAdmissionPolicyStatus{} // Nothing here checks expressions against schemas.
			count(p, old)
		},
		Validate: validateValidatingPolicy,
		Columns:  countColumn("Validations", func(p *v1.ValidatingAdmissionPolicy) int { return len(p.Spec.Validations) }),
	}
}

func mutatingPolicies() store.Resource[*v1.MutatingAdmissionPolicy] {
	return store.Resource[*v1.MutatingAdmissionPolicy]{
		Name:   "mutatingadmissionpolicies",
		Object: &v1.MutatingAdmissionPolicy{}, List: &v1.MutatingAdmissionPolicyList{},
		Default: func(p *v1.MutatingAdmissionPolicy) {
			store.Default(&p.Spec.FailurePolicy, v1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Prepare:  countGenerations(func(p *v1.MutatingAdmissionPolicy) v1.MutatingAdmissionPolicySpec { return p.Spec }),
		Validate: validateMutatingPolicy,
		Columns:  countColumn("Mutations", func(p *v1.MutatingAdmissionPolicy) int { return len(p.Spec.Mutations) }),
	}
}

func validateValidatingPolicy(p *v1.ValidatingAdmissionPolicy) field.ErrorList {
	spec, path := &p.Spec, field.NewPath("spec")
	e, errs := policyExpressions(spec.ParamKind, spec.Variables, path.Child("variables"))
	errs = slices.Concat(errs,
		validateFailurePolicy(spec.FailurePolicy, path),
		validateParamKind(spec.ParamKind, path.Child("paramKind")),
		validateConstraints(spec.MatchConstraints, path.Child("matchConstraints")),
		e.validateConditions(spec.MatchConditions, path.Child("matchConditions")),
	)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		errs = append(errs, field.Required(path.Child("validations"), "a policy needs validations or auditAnnotations"))
	}
	for i, v := range spec.Validations {
		errs = append(errs, validateValidation(e, v, path.Child("validations").Index(i))...)
	}
	keys := sets.New[string]()
	for i, a := range spec.AuditAnnotations {
		path := path.Child("auditAnnotations").Index(i)
		errs = append(errs, apigroup.UniqueName(path.Child("key"), a.Key, keys, func(key string) []string { return content.IsLabelKey(p.Name + "/" + key) })...)
		errs = append(errs, e.validate(&validating.AuditAnnotationCondition{ValueExpression: a.ValueExpression}, path.Child("valueExpression"))...)
	}
	return errs
}

func validateValidation(e expressions, v v1.Validation, path *field.Path) field.ErrorList {
	errs := e.validate(&validating.ValidationCondition{Expression: v.Expression}, path.Child("expression"))
	if v.MessageExpression != "" {
		e.declared.HasAuthorizer = false
		errs = append(errs, e.validate(&validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}, path.Child("messageExpression"))...)
	}
	if strings.ContainsAny(strings.TrimSpace(v.Message), "\r\n") {
		errs = append(errs, field.Invalid(path.Child("message"), v.Message, "must be a single line"))
	}
	if v.Reason != nil {
		errs = append(errs, apigroup.OneOf(path.Child("reason"), v.Reason,
			metav1.StatusReasonUnauthorized, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)...)
	}
	return errs
}

func validateMutatingPolicy(p *v1.MutatingAdmissionPolicy) field.ErrorList {
	spec, path := &p.Spec, field.NewPath("spec")
	e, errs := policyExpressions(spec.ParamKind, spec.Variables, path.Child("variables"))
	errs = slices.Concat(errs,
		validateFailurePolicy(spec.FailurePolicy, path),
		validateReinvocation(&spec.ReinvocationPolicy, path),
		validateParamKind(spec.ParamKind, path.Child("paramKind")),
		validateConstraints(spec.MatchConstraints, path.Child("matchConstraints")),
		validateNoDelete(spec.MatchConstraints, path.Child("matchConstraints")),
		e.validateConditions(spec.MatchConditions, path.Child("matchConditions")),
	)
	if len(spec.Mutations) == 0 {
		errs = append(errs, field.Required(path.Child("mutations"), "a policy needs at least one mutation"))
	}
	e.declared.HasPatchTypes = true
	for i, m := range spec.Mutations {
		errs = append(errs, validateMutation(e, m, path.Child("mutations").Index(i))...)
	}
	return errs
}

func validateMutation(e expressions, m v1.Mutation, path *field.Path) field.ErrorList {
	if errs := apigroup.OneOf(path.Child("patchType"), &m.PatchType, v1.PatchTypeApplyConfiguration, v1.PatchTypeJSONPatch); errs != nil {
		return errs
	}
	switch {
	case m.PatchType == v1.PatchTypeJSONPatch && m.JSONPatch != nil && m.ApplyConfiguration == nil:
		return e.validate(&patch.JSONPatchCondition{Expression: m.JSONPatch.Expression}, path.Child("jsonPatch", "expression"))
	case m.PatchType == v1.PatchTypeApplyConfiguration && m.ApplyConfiguration != nil && m.JSONPatch == nil:
		return e.validate(&patch.ApplyConfigurationCondition{Expression: m.ApplyConfiguration.Expression}, path.Child("applyConfiguration", "expression"))
	}
	return field.ErrorList{field.Required(path, "the one of jsonPatch and applyConfiguration that patchType names, and not the other")}
}

func validateNoDelete(m *v1.MatchResources, path *field.Path) field.ErrorList {
	if m == nil {
		return nil
	}
	var errs field.ErrorList
	for i, rule := range m.ResourceRules {
		if slices.Contains(rule.Operations, v1.Delete) {
			errs = append(errs, field.Forbidden(path.Child("resourceRules").Index(i).Child("operations"), "a DELETE has no object to mutate"))
		}
	}
	return errs
}

func validateParamKind(kind *v1.ParamKind, path *field.Path) field.ErrorList {
	if kind == nil {
		return nil
	}
	errs := apigroup.Invalid(path.Child("kind"), kind.Kind, validation.IsDNS1035Label(strings.ToLower(kind.Kind)))
	if version, err := schema.ParseGroupVersion(kind.APIVersion); err != nil || version.Version == "" {
		errs = append(errs, field.Invalid(path.Child("apiVersion"), kind.APIVersion, "must be VERSION or GROUP/VERSION"))
	}
	return errs
}
