package core

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const (
	maxParameters     = 512
	maxParameterBytes = 256 << 10
)

// StorageGroup returns storage.k8s.io, with storage classes only.
func StorageGroup() store.Group {
	classes := store.Resource[*storagev1.StorageClass]{
		Name: "storageclasses", ShortNames: []string{"sc"},
		Object: &storagev1.StorageClass{}, List: &storagev1.StorageClassList{},
		ReturnsDeleted: true,
		Default: func(c *storagev1.StorageClass) {
			store.Default(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			store.Default(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
		Validate: func(c *storagev1.StorageClass) field.ErrorList {
			return slices.Concat(
				apigroup.Invalid(field.NewPath("provisioner"), c.Provisioner, content.IsLabelKey(strings.ToLower(c.Provisioner))),
				apigroup.OneOf(field.NewPath("reclaimPolicy"), c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain),
				apigroup.OneOf(field.NewPath("volumeBindingMode"), c.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer),
				validateParameters(c.Parameters),
				validateTopologies(c.AllowedTopologies),
			)
		},
		ValidateUpdate: func(c, old *storagev1.StorageClass) field.ErrorList {
			return slices.Concat(
				apivalidation.ValidateImmutableField(c.Provisioner, old.Provisioner, field.NewPath("provisioner")),
				apivalidation.ValidateImmutableField(c.Parameters, old.Parameters, field.NewPath("parameters")),
				apivalidation.ValidateImmutableField(c.ReclaimPolicy, old.ReclaimPolicy, field.NewPath("reclaimPolicy")),
				apivalidation.ValidateImmutableField(c.VolumeBindingMode, old.VolumeBindingMode, field.NewPath("volumeBindingMode")),
			)
		},
		Columns: storageClassColumns(),
	}
	return store.Group{Version: storagev1.SchemeGroupVersion, Resources: []store.Declaration{classes}}
}

func validateParameters(parameters map[string]string) field.ErrorList {
	path, size := field.NewPath("parameters"), 0
	for key, value := range parameters {
		size += len(key) + len(value)
	}
	switch _, unnamed := parameters[""]; {
	case unnamed:
		return field.ErrorList{field.Invalid(path, "", "a key must not be empty")}
	case len(parameters) > maxParameters:
		return field.ErrorList{field.TooMany(path, len(parameters), maxParameters)}
	case size > maxParameterBytes:
		return field.ErrorList{field.TooLong(path, "", maxParameterBytes)}
	}
	return nil
}

func validateTopologies(terms []corev1.TopologySelectorTerm) field.ErrorList {
	var errs field.ErrorList
	seen := sets.New[string]()
	for i, term := range terms {
		path := field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions")
		if len(term.MatchLabelExpressions) == 0 {
			errs = append(errs, field.Required(path, ""))
		}
		keys, selected := sets.New[string](), map[string][]string{}
		for j, e := range term.MatchLabelExpressions {
			errs = append(errs, apigroup.UniqueName(path.Index(j).Child("key"), e.Key, keys, content.IsLabelKey)...)
			selected[e.Key] = sets.List(sets.New(e.Values...))
			if len(e.Values) == 0 || len(e.Values) != len(selected[e.Key]) {
				errs = append(errs, field.Invalid(path.Index(j).Child("values"), e.Values, "must hold at least one value, and none twice"))
			}
		}
		text := fmt.Sprintf("%q", selected) // The keys are printed in order.
		if seen.Has(text) {
			errs = append(errs, field.Duplicate(path, text))
		}
		seen.Insert(text)
	}
	return errs
}

func storageClassColumns() apigroup.Columns[*storagev1.StorageClass] {
	name := apigroup.NameColumn[*storagev1.StorageClass]()
	name.Cell = func(c *storagev1.StorageClass) string {
		if c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" || c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
			return c.Name + " (default)"
		}
		return c.Name
	}
	return apigroup.Columns[*storagev1.StorageClass]{
		name,
		{Name: "Provisioner", Description: "What makes the volumes.", Cell: func(c *storagev1.StorageClass) string { return c.Provisioner }},
		{Name: "ReclaimPolicy", Description: "What becomes of a released volume.", Cell: func(c *storagev1.StorageClass) string { return string(ptr.Deref(c.ReclaimPolicy, "")) }},
		{Name: "VolumeBindingMode", Description: "When a claim is bound.", Cell: func(c *storagev1.StorageClass) string { return string(ptr.Deref(c.VolumeBindingMode, "")) }},
		{Name: "AllowVolumeExpansion", Description: "Whether a claim can grow.", Flag: func(c *storagev1.StorageClass) bool {
			return ptr.Deref(c.AllowVolumeExpansion, false)
		}},
		{Name: "Age", Description: "The time since the class was created.", Cell: func(c *storagev1.StorageClass) string {
			return metatable.ConvertToHumanReadableDateType(c.CreationTimestamp)
		}},
	}
}
