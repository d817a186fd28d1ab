// Package resourcelist defaults and checks lists of resources, such as a container's limits.
package resourcelist

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// RoundUp rounds quantities up to thousandths, as Kubernetes does to those that it stores.
func RoundUp(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}

// Validate checks that each resource has a name that passes check, and is not negative.
func Validate(path *field.Path, list corev1.ResourceList, check func(string) []string) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(list)) {
		path := path.Key(string(name))
		for _, message := range check(string(name)) {
			errs = append(errs, field.Invalid(path, name, message))
		}
		if quantity := list[name]; quantity.Sign() < 0 {
			errs = append(errs, field.Invalid(path, quantity.String(), "must not be negative"))
		}
	}
	return errs
}

// IsContainerResource says what is wrong with the name of something that a container asks for.
func IsContainerResource(name string) []string {
	if messages := content.IsLabelKey(name); len(messages) > 0 {
		return messages
	}
	switch name := corev1.ResourceName(name); {
	case name == corev1.ResourceCPU, name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage,
		IsHugePages(name), IsExtendedResource(name), strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix):
		return nil
	}
	return []string{"must be cpu, memory, ephemeral-storage, hugepages-SIZE, or an extended resource such as example.com/gpu"}
}

// IsHugePages reports whether a resource is the huge pages of some size.
func IsHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// IsExtendedResource reports whether a resource is defined outside Kubernetes. It then comes in whole units.
func IsExtendedResource(name corev1.ResourceName) bool {
	text := string(name)
	return strings.Contains(text, "/") && !strings.Contains(text, corev1.ResourceDefaultNamespacePrefix) &&
		!strings.HasPrefix(text, corev1.DefaultResourceRequestsPrefix) && len(content.IsLabelKey(corev1.DefaultResourceRequestsPrefix+text)) == 0
}
