package core

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup/resourcelist"
)

// With the keys for huge pages, these are all that have no domain.
var (
	podKeys = []corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU,
		corev1.ResourceMemory, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory,
	}
	storageKeys = []corev1.ResourceName{
		corev1.ResourceRequestsStorage, corev1.ResourceEphemeralStorage, corev1.ResourceRequestsEphemeralStorage, corev1.ResourceLimitsEphemeralStorage,
	}
	countKeys = []corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims, corev1.ResourceQuotas, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceServices, corev1.ResourceServicesLoadBalancers, corev1.ResourceServicesNodePorts,
	}
)

func isStandardKey(key corev1.ResourceName) bool {
	return slices.Contains(podKeys, key) || slices.Contains(storageKeys, key) || slices.Contains(countKeys, key) ||
		resourcelist.IsHugePages(key) || strings.HasPrefix(string(key), corev1.ResourceRequestsHugePagesPrefix)
}

func isQuotaKey(key string) []string {
	if !strings.Contains(key, "/") && !isStandardKey(corev1.ResourceName(key)) {
		return []string{"must be one of Kubernetes' keys, such as requests.cpu, limits.memory or pods, or have a prefix, as count/RESOURCE.GROUP does"}
	}
	return content.IsLabelKey(key)
}

func validateAmounts(path *field.Path, list corev1.ResourceList) field.ErrorList {
	errs := resourcelist.Validate(path, list, isQuotaKey)
	for _, key := range slices.Sorted(maps.Keys(list)) {
		quantity := list[key]
		if rounded := quantity.DeepCopy(); !rounded.RoundUp(0) && (slices.Contains(countKeys, key) || resourcelist.IsExtendedResource(key)) {
			errs = append(errs, field.Invalid(path.Key(string(key)), quantity.String(), "must be a whole number"))
		}
	}
	return errs
}
