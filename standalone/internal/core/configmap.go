package core

import (
	"bytes"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const maxConfigMapBytes = 1 << 20

func configMaps() store.Resource[*corev1.ConfigMap] {
	return store.Resource[*corev1.ConfigMap]{
		Name: "configmaps", ShortNames: []string{"cm"}, Namespaced: true,
		Object: &corev1.ConfigMap{}, List: &corev1.ConfigMapList{},
		Validate:       validateConfigMap,
		ValidateUpdate: validateConfigMapUpdate,
		Columns: apigroup.Table[*corev1.ConfigMap]{{Name: "Data", Description: "The number of keys.", Count: func(c *corev1.ConfigMap) int {
			return len(c.Data) + len(c.BinaryData)
		}}},
	}
}

func validateConfigMap(c *corev1.ConfigMap) field.ErrorList {
	var errs field.ErrorList
	data, binaryData, size := field.NewPath("data"), field.NewPath("binaryData"), 0
	for key, value := range c.Data {
		errs = append(errs, apigroup.Invalid(data.Key(key), key, validation.IsConfigMapKey(key))...)
		size += len(value)
	}
	for key, value := range c.BinaryData {
		errs = append(errs, apigroup.Invalid(binaryData.Key(key), key, validation.IsConfigMapKey(key))...)
		if _, repeated := c.Data[key]; repeated {
			errs = append(errs, field.Invalid(data.Key(key), key, "is also a key of binaryData"))
		}
		size += len(value)
	}
	if size > maxConfigMapBytes {
		errs = append(errs, field.TooLong(data, "", maxConfigMapBytes))
	}
	return errs
}

func validateConfigMapUpdate(c, old *corev1.ConfigMap) field.ErrorList {
	return validateImmutable(c.Immutable, old.Immutable, map[string]bool{
		"data": maps.Equal(c.Data, old.Data), "binaryData": maps.EqualFunc(c.BinaryData, old.BinaryData, bytes.Equal),
	})
}
