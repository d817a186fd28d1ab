package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/internal/server/apigroup/resourcelist"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

func limitRanges() store.Resource[*corev1.LimitRange] {
	return store.Resource[*corev1.LimitRange]{
		Name: "limitranges", ShortNames: []string{"limits"}, Namespaced: true,
		Object: &corev1.LimitRange{}, List: &corev1.LimitRangeList{},
		CreateOnUpdate: true,
		Prepare: func(r, _ *corev1.LimitRange) {
			if r.Name == "" {
				r.Name = string(uuid.NewUUID())
			}
		},
		Default: func(r *corev1.LimitRange) {
			for i := range r.Spec.Limits {
				item := &r.Spec.Limits[i]
				resourcelist.RoundUp(item.Min, item.DefaultRequest, item.Default, item.Max, item.MaxLimitRequestRatio)
				if item.Type == corev1.LimitTypeContainer {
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
	_, hasMin := item.Min[corev1.ResourceStorage]
	_, hasMax := item.Max[corev1.ResourceStorage]
	if item.Type == corev1.LimitTypePersistentVolumeClaim && !hasMin && !hasMax {
		errs = append(errs, field.Required(path, "a limit of type PersistentVolumeClaim needs a min or max of storage"))
	}

	isResource := isLimitedResource
	if item.Type == corev1.LimitTypeContainer || item.Type == corev1.LimitTypePod {
		isResource = resourcelist.IsContainerResource
	}
	ascending := []struct {
		name string
		list corev1.ResourceList
	}{{"min", item.Min}, {"defaultRequest", item.DefaultRequest}, {"default", item.Default}, {"max", item.Max}}
	for i, lower := range ascending {
		errs = append(errs, resourcelist.Validate(path.Child(lower.name), lower.list, isResource)...)
		for _, name := range slices.Sorted(maps.Keys(lower.list)) {
			for _, upper := range ascending[i+1:] {
				low := lower.list[name]
				if high, ok := upper.list[name]; ok && low.Cmp(high) > 0 {
					blamed := lower.name // A default is the likelier mistake.
					if lower.name == "min" && upper.name != "max" {
						blamed = upper.name
					}
					errs = append(errs, field.Invalid(path.Child(blamed).Key(string(name)), field.OmitValueType{},
						fmt.Sprintf("%s, which is %s, must not exceed %s, which is %s", lower.name, &low, upper.name, &high)))
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(item.DefaultRequest)) {
		request := item.DefaultRequest[name]
		if limit, ok := item.Default[name]; ok && request.Cmp(limit) != 0 && (resourcelist.IsHugePages(name) || resourcelist.IsExtendedResource(name)) {
			errs = append(errs, field.Invalid(path.Child("defaultRequest").Key(string(name)), request.String(), "must equal default, as this resource cannot be overcommitted"))
		}
	}
	return append(errs, validateRatios(item, isResource, path.Child("maxLimitRequestRatio"))...)
}

func validateRatios(item *corev1.LimitRangeItem, isResource func(string) []string, path *field.Path) field.ErrorList {
	errs := resourcelist.Validate(path, item.MaxLimitRequestRatio, isResource)
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		ratio, least := item.MaxLimitRequestRatio[name], item.Min[name]
		if ratio.CmpInt64(1) < 0 {
			errs = append(errs, field.Invalid(path.Key(string(name)), ratio.String(), "must be at least 1"))
		}
		least = least.DeepCopy()
		product := least.AsDec()
		product.Mul(product, ratio.AsDec())
		if most, ok := item.Max[name]; ok && product.Cmp(most.AsDec()) > 0 {
			errs = append(errs, field.Invalid(path.Key(string(name)), ratio.String(), "must not exceed max divided by min"))
		}
	}
	return errs
}

// isLimitedResource checks a name in a limit that is for neither pods nor containers.
func isLimitedResource(name string) []string {
	if name == string(corev1.ResourceStorage) || len(isQuotaKey(name)) == 0 {
		return nil
	}
	return []string{"must be one of Kubernetes' resources, such as storage, or have a domain"}
}
