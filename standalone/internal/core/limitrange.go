package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func limitRanges() store.Resource[*corev1.LimitRange] {
	return store.Resource[*corev1.LimitRange]{
		Name: "limitranges", ShortNames: []string{"limits"}, Namespaced: true,
		Object: &corev1.LimitRange{}, List: &corev1.LimitRangeList{},
		Default: func(r *corev1.LimitRange) {
			for i := range r.Spec.Limits {
				if item := &r.Spec.Limits[i]; item.Type == corev1.LimitTypeContainer {
					fill(&item.Default, item.Max)
					fill(&item.DefaultRequest, item.Default)
					fill(&item.DefaultRequest, item.Min)
				}
			}
		},
		Validate: func(r *corev1.LimitRange) field.ErrorList {
			var errs field.ErrorList
			types := sets.New[string]()
			for i := range r.Spec.Limits {
				errs = append(errs, validateLimit(&r.Spec.Limits[i], types, field.NewPath("spec", "limits").Index(i))...)
			}
			return errs
		},
	}
}

// fill gives list the quantities of from that it lacks.
func fill(list *corev1.ResourceList, from corev1.ResourceList) {
	if len(from) > 0 {
		filled := from.DeepCopy()
		maps.Copy(filled, *list)
		*list = filled
	}
}

func validateLimit(item *corev1.LimitRangeItem, types sets.Set[string], path *field.Path) field.ErrorList {
	errs := apigroup.UniqueName(path.Child("type"), string(item.Type), types, content.IsLabelKey)
	if item.Type != "" && !strings.Contains(string(item.Type), "/") {
		errs = append(errs, apigroup.OneOf(path.Child("type"), &item.Type, corev1.LimitTypeContainer, corev1.LimitTypePod, corev1.LimitTypePersistentVolumeClaim)...)
	}
	if item.Type == corev1.LimitTypePod && len(item.Default)+len(item.DefaultRequest) > 0 {
		errs = append(errs, field.Forbidden(path, "a limit of type Pod cannot have default or defaultRequest"))
	}
	if item.Type == corev1.LimitTypePersistentVolumeClaim && item.Min.Storage().IsZero() && item.Max.Storage().IsZero() {
		errs = append(errs, field.Required(path, "a limit of type PersistentVolumeClaim needs a min or max of storage"))
	}

	ascending := []struct {
		name string
		list corev1.ResourceList
	}{{"min", item.Min}, {"defaultRequest", item.DefaultRequest}, {"default", item.Default}, {"max", item.Max}}
	for i, lower := range ascending {
		errs = append(errs, apigroup.Quantities(path.Child(lower.name), lower.list)...)
		for _, name := range slices.Sorted(maps.Keys(lower.list)) {
			for _, upper := range ascending[i+1:] {
				low := lower.list[name]
				if high, ok := upper.list[name]; ok && low.Cmp(high) > 0 {
					errs = append(errs, field.Invalid(path.Child(lower.name).Key(string(name)), low.String(), fmt.Sprintf("must not exceed %s, which is %s", upper.name, &high)))
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		if ratio := item.MaxLimitRequestRatio[name]; ratio.CmpInt64(1) < 0 {
			errs = append(errs, field.Invalid(path.Child("maxLimitRequestRatio").Key(string(name)), ratio.String(), "must be at least 1"))
		}
	}
	return errs
}
