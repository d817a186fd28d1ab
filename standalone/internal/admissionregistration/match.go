package admissionregistration

import (
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func defaultMatch(m *v1.MatchResources) {
	if m == nil {
		return
	}
	store.Default(&m.MatchPolicy, v1.Equivalent)
	store.Default(&m.NamespaceSelector, metav1.LabelSelector{})
	store.Default(&m.ObjectSelector, metav1.LabelSelector{})
	for _, rules := range [][]v1.NamedRuleWithOperations{m.ResourceRules, m.ExcludeResourceRules} {
		for i := range rules {
			store.Default(&rules[i].Scope, v1.AllScopes)
		}
	}
}

// validateConstraints checks what a policy matches. Unlike a binding, it has to name some resources.
func validateConstraints(m *v1.MatchResources, path *field.Path) field.ErrorList {
	if m == nil || len(m.ResourceRules) == 0 {
		return field.ErrorList{field.Required(path.Child("resourceRules"), "a policy needs at least one rule")}
	}
	return validateMatch(m, path)
}

func validateMatch(m *v1.MatchResources, path *field.Path) field.ErrorList {
	if m == nil {
		return nil
	}
	errs := validateSelection(m.MatchPolicy, m.NamespaceSelector, m.ObjectSelector, path)
	for i, rule := range m.ResourceRules {
		errs = append(errs, validateNamedRule(rule, path.Child("resourceRules").Index(i))...)
	}
	for i, rule := range m.ExcludeResourceRules {
		errs = append(errs, validateNamedRule(rule, path.Child("excludeResourceRules").Index(i))...)
	}
	return errs
}

func validateSelection(policy *v1.MatchPolicyType, namespaces, objects *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return slices.Concat(
		apigroup.OneOf(path.Child("matchPolicy"), policy, v1.Equivalent, v1.Exact),
		validateSelector(namespaces, path.Child("namespaceSelector")),
		validateSelector(objects, path.Child("objectSelector")),
	)
}

func validateSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return metav1validation.ValidateLabelSelector(selector, metav1validation.LabelSelectorValidationOptions{}, path)
}

func validateNamedRule(rule v1.NamedRuleWithOperations, path *field.Path) field.ErrorList {
	return append(validateRule(rule.RuleWithOperations, path), apigroup.Unique(path.Child("resourceNames"), rule.ResourceNames, content.IsPathSegmentName)...)
}

func validateRule(rule v1.RuleWithOperations, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		validateList(rule.Operations, path.Child("operations")),
		validateList(rule.APIGroups, path.Child("apiGroups")),
		validateList(rule.APIVersions, path.Child("apiVersions")),
		apigroup.OneOf(path.Child("scope"), rule.Scope, v1.AllScopes, v1.ClusterScope, v1.NamespacedScope),
	)
	for i := range rule.Operations {
		errs = append(errs, apigroup.OneOf(path.Child("operations").Index(i), &rule.Operations[i], v1.OperationAll, v1.Create, v1.Update, v1.Delete, v1.Connect)...)
	}
	if i := slices.Index(rule.APIVersions, ""); i >= 0 {
		errs = append(errs, field.Required(path.Child("apiVersions").Index(i), ""))
	}
	return append(errs, validateResources(rule.Resources, path.Child("resources"))...)
}

// validateResources refuses an entry that a wildcard covers in just the orders in which kube-apiserver does.
func validateResources(resources []string, path *field.Path) field.ErrorList {
	if len(resources) == 0 {
		return field.ErrorList{field.Required(path, "")}
	}
	var errs field.ErrorList
	lastWhole := "*"
	for i, entry := range resources {
		resource, part, isPart := strings.Cut(entry, "/")
		switch {
		case resource == "" || isPart && (part == "" || strings.Contains(part, "/")):
			errs = append(errs, field.Invalid(path.Index(i), entry, "must be RESOURCE or RESOURCE/SUBRESOURCE"))
		case entry == "*/*" && len(resources) > 1:
			errs = append(errs, field.Invalid(path, resources, `"*/*" must be the only entry`))
		case !isPart:
			lastWhole = entry
		case slices.Contains(resources[:i], resource+"/*") || slices.Contains(resources[:i], "*/"+part):
			errs = append(errs, field.Invalid(path.Index(i), entry, "an earlier wildcard covers it"))
		}
	}
	if lastWhole != "*" && slices.Contains(resources, "*") {
		errs = append(errs, field.Invalid(path, resources, `"*" covers every other entry that names no subresource`))
	}
	return errs
}

func validateList[T ~string](values []T, path *field.Path) field.ErrorList {
	switch {
	case len(values) == 0:
		return field.ErrorList{field.Required(path, "")}
	case len(values) > 1 && slices.Contains(values, "*"):
		return field.ErrorList{field.Invalid(path, values, `"*" must be the only entry`)}
	}
	return nil
}

func validateFailurePolicy(policy *v1.FailurePolicyType, path *field.Path) field.ErrorList {
	return apigroup.OneOf(path.Child("failurePolicy"), policy, v1.Fail, v1.Ignore)
}

func validateReinvocation(policy *v1.ReinvocationPolicyType, path *field.Path) field.ErrorList {
	return apigroup.OneOf(path.Child("reinvocationPolicy"), policy, v1.NeverReinvocationPolicy, v1.IfNeededReinvocationPolicy)
}
