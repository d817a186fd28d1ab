package core

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

// StorageGroup returns storage.k8s.io, with storage classes only.
func StorageGroup() store.Group {
	classes := store.Resource[*storagev1.StorageClass]{
		Name: "storageclasses", ShortNames: []string{"sc"},
		Object: &storagev1.StorageClass{}, List: &storagev1.StorageClassList{},
		Default: func(c *storagev1.StorageClass) {
			store.Default(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
			store.Default(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
		},
		Validate: func(c *storagev1.StorageClass) field.ErrorList {
			return slices.Concat(
				apigroup.Invalid(field.NewPath("provisioner"), c.Provisioner, content.IsLabelKey(strings.ToLower(c.Provisioner))),
				apigroup.OneOf(field.NewPath("reclaimPolicy"), c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain),
				apigroup.OneOf(field.NewPath("volumeBindingMode"), c.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer),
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
		Columns: apigroup.Table[*storagev1.StorageClass]{
			{Name: "Provisioner", Description: "What makes the volumes.", Cell: func(c *storagev1.StorageClass) string { return c.Provisioner }},
			{Name: "Default", Description: "Whether claims without a class get this one.", Cell: func(c *storagev1.StorageClass) string {
				return strconv.FormatBool(c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true")
			}},
		},
	}
	return store.Group{Version: storagev1.SchemeGroupVersion, Resources: []store.Declaration{classes}}
}
