package admissionregistration

import (
	"context"
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const (
	maxAuditAnnotations     = 20
	maxAuditExpressionBytes = 5 << 10
	// unset is what a table shows for an optional field without a value.
	unset = "<unset>"
)

func validatingPolicies(params parameters) store.Resource[*v1.ValidatingAdmissionPolicy] {
	count := countGenerations(func(p *v1.ValidatingAdmissionPolicy) v1.ValidatingAdmissionPolicySpec { return p.Spec })
	return store.Resource[*v1.ValidatingAdmissionPolicy]{
		Name:   "validatingadmissionpolicies",
		Object: &v1.ValidatingAdmissionPolicy{}, List: &v1.ValidatingAdmissionPolicyList{},
		Default: func(p *v1.ValidatingAdmissionPolicy) {
			store.Default(&p.Spec.FailurePolicy, v1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Prepare: func(p, old *v1.ValidatingAdmissionPolicy) {
			if old == nil {
				p.Status = v1.ValidatingAdmissionPolicyStatus{}
			}
			count(p, old)
		},
		Validate: validateValidatingPolicy,
		ValidateAccess: func(ctx context.Context, p *v1.ValidatingAdmissionPolicy) field.ErrorList {
			return params.validateKind(ctx, p.Spec.ParamKind)
		},
		Columns: append(countColumn("Validations", func(p *v1.ValidatingAdmissionPolicy) int { return len(p.Spec.Validations) }),
			paramKindColumn(func(p *v1.ValidatingAdmissionPolicy) *v1.ParamKind { return p.Spec.ParamKind })),
		Subresources: []store.Subresource[*v1.ValidatingAdmissionPolicy]{
			{Name: "status", Field: []string{"status"}, Copy: func(from, to *v1.ValidatingAdmissionPolicy) { to.Status = from.Status }},
		},
	}
}

func mutatingPolicies(params parameters) store.Resource[*v1.MutatingAdmissionPolicy] {
	return store.Resource[*v1.MutatingAdmissionPolicy]{
		Name:   "mutatingadmissionpolicies",
		Object: &v1.MutatingAdmissionPolicy{}, List: &v1.MutatingAdmissionPolicyList{},
		Default: func(p *v1.MutatingAdmissionPolicy) {
			store.Default(&p.Spec.FailurePolicy, v1.Fail)
			defaultMatch(p.Spec.MatchConstraints)
		},
		Prepare:  countGenerations(func(p *v1.MutatingAdmissionPolicy) v1.MutatingAdmissionPolicySpec { return p.Spec }),
		Validate: validateMutatingPolicy,
		ValidateAccess: func(ctx context.Context, p *v1.MutatingAdmissionPolicy) field.ErrorList {
			return params.validateKind(ctx, p.Spec.ParamKind)
		},
		Columns: append(countColumn("Mutations", func(p *v1.MutatingAdmissionPolicy) int { return len(p.Spec.Mutations) }),
			paramKindColumn(func(p *v1.MutatingAdmissionPolicy) *v1.ParamKind { return p.Spec.ParamKind })),
	}
}

func paramKindColumn[T store.Object](kindOf func(T) *v1.ParamKind) apigroup.Column[T] {
	return apigroup.Column[T]{Name: "ParamKind", Description: "The kind of its parameters.", Cell: func(p T) string {
		if kind := kindOf(p); kind != nil {
			return kind.APIVersion + "/" + kind.Kind
		}
		return unset
	}}
}

func validateValidatingPolicy(p *v1.ValidatingAdmissionPolicy) field.ErrorList {
	spec, path := &p.Spec, field.NewPath("spec")
	e, errs := policyExpressions(spec.ParamKind, spec.Variables, path.Child("variables"))
	errs = slices.Concat(errs,
		validateFailurePolicy(spec.FailurePolicy, path),
		validateParamKind(spec.ParamKind, path.Child("paramKind")),
		validateConstraints(spec.MatchConstraints, path.Child("matchConstraints")),
		validateConditions(spec.ParamKind, spec.MatchConditions, path.Child("matchConditions")),
	)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		errs = append(errs, field.Required(path.Child("validations"), "a policy needs validations or auditAnnotations"))
	}
	if len(spec.AuditAnnotations) > maxAuditAnnotations {
		errs = append(errs, field.TooMany(path.Child("auditAnnotations"), len(spec.AuditAnnotations), maxAuditAnnotations))
	}
	for i, v := range spec.Validations {
		errs = append(errs, validateValidation(e, v, path.Child("validations").Index(i))...)
	}
	keys := sets.New[string]()
	for i, a := range spec.AuditAnnotations {
		path := path.Child("auditAnnotations").Index(i)
		errs = append(errs, apigroup.UniqueName(path.Child("key"), a.Key, keys, func(key string) []string { return content.IsLabelKey(p.Name + "/" + key) })...)
		errs = append(errs, e.validate(&validating.AuditAnnotationCondition{ValueExpression: a.ValueExpression}, path.Child("valueExpression"))...)
		if len(strings.TrimSpace(a.ValueExpression)) > maxAuditExpressionBytes {
			errs = append(errs, field.TooLong(path.Child("valueExpression"), "", maxAuditExpressionBytes))
		}
	}
	return append(errs, validatePolicyStatus(&p.Status, field.NewPath("status"))...)
}

func validatePolicyStatus(status *v1.ValidatingAdmissionPolicyStatus, path *field.Path) field.ErrorList {
	errs := metav1validation.ValidateConditions(status.Conditions, path.Child("conditions"))
	if status.TypeChecking == nil {
		return errs
	}
	for i, w := range status.TypeChecking.ExpressionWarnings {
		if w.Warning == "" || strings.TrimSpace(w.FieldRef) == "" {
			errs = append(errs, field.Required(path.Child("typeChecking", "expressionWarnings").Index(i), "fieldRef and warning"))
		}
	}
	return errs
}

func validateValidation(e expressions, v v1.Validation, path *field.Path) field.ErrorList {
	errs := e.validate(&validating.ValidationCondition{Expression: v.Expression}, path.Child("expression"))
	if v.MessageExpression != "" {
		e.declared.HasAuthorizer = false
		errs = append(errs, e.validate(&validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}, path.Child("messageExpression"))...)
	}
	if message := strings.TrimSpace(v.Message); v.Message != "" && message == "" || strings.ContainsAny(message, "\r\n") {
		errs = append(errs, field.Invalid(path.Child("message"), v.Message, "must be a single line of text"))
	}
	if v.Reason != nil {
		errs = append(errs, apigroup.OneOf(path.Child("reason"), v.Reason,
			metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)...)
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
		validateConditions(spec.ParamKind, spec.MatchConditions, path.Child("matchConditions")),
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
	version, err := schema.ParseGroupVersion(kind.APIVersion)
	if err != nil || len(validation.IsDNS1035Label(version.Version)) > 0 || version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0 {
		errs = append(errs, field.Invalid(path.Child("apiVersion"), kind.APIVersion, "must be VERSION or GROUP/VERSION, in lower case"))
	}
	return errs
}
