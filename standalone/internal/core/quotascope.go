package core

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
)

// scopes says what a quota with each scope may hold.
var scopes = map[corev1.ResourceQuotaScope]struct {
	// keys are those of Kubernetes' own keys that the selected objects are charged to.
	keys []corev1.ResourceName
	// named is set if the scope has values, and so takes any operator.
	named    bool
	opposite corev1.ResourceQuotaScope
}{
	corev1.ResourceQuotaScopeTerminating:               {keys: podKeys, opposite: corev1.ResourceQuotaScopeNotTerminating},
	corev1.ResourceQuotaScopeNotTerminating:            {keys: podKeys},
	corev1.ResourceQuotaScopeBestEffort:                {keys: []corev1.ResourceName{corev1.ResourcePods}, opposite: corev1.ResourceQuotaScopeNotBestEffort},
	corev1.ResourceQuotaScopeNotBestEffort:             {keys: podKeys},
	corev1.ResourceQuotaScopeCrossNamespacePodAffinity: {keys: podKeys},
	corev1.ResourceQuotaScopePriorityClass:             {keys: podKeys, named: true},
	corev1.ResourceQuotaScopeVolumeAttributesClass:     {keys: []corev1.ResourceName{corev1.ResourcePersistentVolumeClaims, corev1.ResourceRequestsStorage}, named: true},
}

func validateScopes(spec *corev1.ResourceQuotaSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, scope := range spec.Scopes {
		errs = append(errs, validateScope(path.Child("scopes").Index(i), scope, spec.Scopes, spec.Hard)...)
	}
	if spec.ScopeSelector == nil {
		return errs
	}
	var selected []corev1.ResourceQuotaScope
	for _, e := range spec.ScopeSelector.MatchExpressions {
		selected = append(selected, e.ScopeName)
	}
	for i, e := range spec.ScopeSelector.MatchExpressions {
		path := path.Child("scopeSelector", "matchExpressions").Index(i)
		errs = append(errs, validateScope(path.Child("scopeName"), e.ScopeName, selected, spec.Hard)...)
		operators := []corev1.ScopeSelectorOperator{corev1.ScopeSelectorOpExists}
		if scopes[e.ScopeName].named {
			operators = append(operators, corev1.ScopeSelectorOpDoesNotExist, corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn)
		}
		errs = append(errs, apigroup.OneOf(path.Child("operator"), &e.Operator, operators...)...)
		if takesValues := e.Operator == corev1.ScopeSelectorOpIn || e.Operator == corev1.ScopeSelectorOpNotIn; takesValues != (len(e.Values) > 0) {
			errs = append(errs, field.Invalid(path.Child("values"), e.Values, "must be set for In and NotIn, and only for those"))
		}
	}
	return errs
}

func validateScope(path *field.Path, name corev1.ResourceQuotaScope, all []corev1.ResourceQuotaScope, hard corev1.ResourceList) field.ErrorList {
	scope, known := scopes[name]
	if !known {
		return field.ErrorList{field.NotSupported(path, name, slices.Sorted(maps.Keys(scopes)))}
	}
	var errs field.ErrorList
	if scope.opposite != "" && slices.Contains(all, scope.opposite) {
		errs = append(errs, field.Invalid(path, name, fmt.Sprintf("nothing is also %s", scope.opposite)))
	}
	for _, key := range slices.Sorted(maps.Keys(hard)) {
		if isStandardKey(key) && !slices.Contains(scope.keys, key) {
			errs = append(errs, field.Invalid(path, name, fmt.Sprintf("a quota with this scope cannot limit %s", key)))
		}
	}
	return errs
}
