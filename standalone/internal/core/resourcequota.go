package core

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func resourceQuotas() store.Resource[*corev1.ResourceQuota] {
	return store.Resource[*corev1.ResourceQuota]{
		Name: "resourcequotas", ShortNames: []string{"quota"}, Namespaced: true,
		Object: &corev1.ResourceQuota{}, List: &corev1.ResourceQuotaList{},
		Prepare: func(q, old *corev1.ResourceQuota) {
			if old == nil {
				q.Status = corev1.ResourceQuotaStatus{}
			}
		},
		Validate: validateResourceQuota,
		ValidateUpdate: func(q, old *corev1.ResourceQuota) field.ErrorList {
			return apivalidation.ValidateImmutableField(slices.Sorted(slices.Values(q.Spec.Scopes)), slices.Sorted(slices.Values(old.Spec.Scopes)), field.NewPath("spec", "scopes"))
		},
		Columns: apigroup.Table[*corev1.ResourceQuota]{{Name: "Used", Description: "What is used of each limit.", Cell: usage}},
		Subresources: []store.Subresource[*corev1.ResourceQuota]{
			{Name: "status", Field: []string{"status"}, Copy: func(from, to *corev1.ResourceQuota) { to.Status = from.Status }},
		},
	}
}

func usage(q *corev1.ResourceQuota) string {
	var cells []string
	for _, name := range slices.Sorted(maps.Keys(q.Status.Hard)) {
		used, hard := q.Status.Used[name], q.Status.Hard[name]
		cells = append(cells, string(name)+": "+used.String()+"/"+hard.String())
	}
	return strings.Join(cells, ", ")
}

func validateResourceQuota(q *corev1.ResourceQuota) field.ErrorList {
	spec, status := field.NewPath("spec"), field.NewPath("status")
	errs := slices.Concat(
		apigroup.Quantities(spec.Child("hard"), q.Spec.Hard),
		apigroup.Quantities(status.Child("hard"), q.Status.Hard),
		apigroup.Quantities(status.Child("used"), q.Status.Used),
	)
	for i, scope := range q.Spec.Scopes {
		errs = append(errs, validateScope(spec.Child("scopes").Index(i), scope)...)
	}
	if q.Spec.ScopeSelector == nil {
		return errs
	}
	for i, e := range q.Spec.ScopeSelector.MatchExpressions {
		path := spec.Child("scopeSelector", "matchExpressions").Index(i)
		errs = append(errs, validateScope(path.Child("scopeName"), e.ScopeName)...)
		errs = append(errs, apigroup.OneOf(path.Child("operator"), &e.Operator,
			corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn, corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist)...)
		if takesValues := e.Operator == corev1.ScopeSelectorOpIn || e.Operator == corev1.ScopeSelectorOpNotIn; takesValues != (len(e.Values) > 0) {
			errs = append(errs, field.Invalid(path.Child("values"), e.Values, "must be set for In and NotIn, and only for those"))
		}
	}
	return errs
}

func validateScope(path *field.Path, scope corev1.ResourceQuotaScope) field.ErrorList {
	return apigroup.OneOf(path, &scope,
		corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating,
		corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort,
		corev1.ResourceQuotaScopePriorityClass, corev1.ResourceQuotaScopeCrossNamespacePodAffinity,
		corev1.ResourceQuotaScopeVolumeAttributesClass)
}
