package core

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/internal/server/apigroup/resourcelist"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func resourceQuotas(self *store.Self) store.Resource[*corev1.ResourceQuota] {
	return store.Resource[*corev1.ResourceQuota]{
		Name: "resourcequotas", ShortNames: []string{"quota"}, Namespaced: true,
		Object: &corev1.ResourceQuota{}, List: &corev1.ResourceQuotaList{},
		ReturnsDeleted: true,
		Default:        func(q *corev1.ResourceQuota) { resourcelist.RoundUp(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
		Prepare: func(q, old *corev1.ResourceQuota) {
			if old == nil {
				q.Status = corev1.ResourceQuotaStatus{}
			}
		},
		Validate: func(q *corev1.ResourceQuota) field.ErrorList {
			spec := field.NewPath("spec")
			return append(validateAmounts(spec.Child("hard"), q.Spec.Hard), validateScopes(&q.Spec, spec)...)
		},
		ValidateUpdate: validateQuotaUpdate,
		Warnings:       func(ctx context.Context, q *corev1.ResourceQuota) []string { return idleKeys(ctx, self, q.Spec.Hard) },
		Columns: apigroup.Table[*corev1.ResourceQuota]{
			{Name: "Request", Description: "What is used of each count and request.", Cell: func(q *corev1.ResourceQuota) string { return usage(q, false) }},
			{Name: "Limit", Description: "What is used of each limit.", Cell: func(q *corev1.ResourceQuota) string { return usage(q, true) }},
		},
		Subresources: []store.Subresource[*corev1.ResourceQuota]{
			{Name: "status", Field: []string{"status"}, Copy: func(from, to *corev1.ResourceQuota) { to.Status = from.Status }},
		},
	}
}

func usage(q *corev1.ResourceQuota, limits bool) string {
	var cells []string
	for _, name := range slices.Sorted(maps.Keys(q.Status.Hard)) {
		if used, hard := q.Status.Used[name], q.Status.Hard[name]; strings.HasPrefix(string(name), "limits.") == limits {
			cells = append(cells, string(name)+": "+used.String()+"/"+hard.String())
		}
	}
	return strings.Join(cells, ", ")
}

func validateQuotaUpdate(q, old *corev1.ResourceQuota) field.ErrorList {
	// The status echoes the spec, and lags behind it. A fault in a stored spec must stop neither the controller nor whoever mends it.
	validateStatus := func(name string, list, stored corev1.ResourceList) field.ErrorList {
		path, changed := field.NewPath("status", name), maps.Clone(list)
		maps.DeleteFunc(changed, func(key corev1.ResourceName, quantity resource.Quantity) bool {
			before, wasStored := stored[key]
			hard, limited := q.Spec.Hard[key]
			return wasStored && quantity.Equal(before) || limited && len(validateAmounts(path, corev1.ResourceList{key: hard})) > 0
		})
		return validateAmounts(path, changed)
	}
	return slices.Concat(
		apivalidation.ValidateImmutableField(sets.List(sets.New(q.Spec.Scopes...)), sets.List(sets.New(old.Spec.Scopes...)), field.NewPath("spec", "scopes")),
		validateStatus("hard", q.Status.Hard, old.Status.Hard),
		validateStatus("used", q.Status.Used, old.Status.Used),
	)
}
