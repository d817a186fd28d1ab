package usage

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// An amount is something that pods or claims consume.
type amount struct {
	// key is Kubernetes' name for it, and alias its short one, if any.
	key, alias corev1.ResourceName
	// suffix follows "RESOURCE.GROUP/" in the key that limits one type alone. A host accepts only
	// whole numbers under such a key, so there cpu is counted in thousandths.
	suffix   string
	scale    int64
	ofClaims bool
}

// fixedAmounts are those whose keys hold no name of a device, a page size or a storage class.
var fixedAmounts = []amount{
	{corev1.ResourcePods, "", "pods", 1, false},
	{corev1.ResourceRequestsCPU, corev1.ResourceCPU, "requests.millicpu", 1000, false},
	{corev1.ResourceRequestsMemory, corev1.ResourceMemory, "requests.memory", 1, false},
	{corev1.ResourceRequestsEphemeralStorage, corev1.ResourceEphemeralStorage, "requests.ephemeral-storage", 1, false},
	{corev1.ResourceLimitsCPU, "", "limits.millicpu", 1000, false},
	{corev1.ResourceLimitsMemory, "", "limits.memory", 1, false},
	{corev1.ResourceLimitsEphemeralStorage, "", "limits.ephemeral-storage", 1, false},
	{corev1.ResourcePersistentVolumeClaims, "", "persistentvolumeclaims", 1, true},
	{corev1.ResourceRequestsStorage, "", "requests.storage", 1, true},
}

const (
	requests = corev1.DefaultResourceRequestsPrefix
	// classInfix is between a storage class and a key of claims, in Kubernetes' key for that class.
	classInfix = ".storageclass.storage.k8s.io/"
	// classPrefix starts the suffix for a storage class.
	classPrefix = "storageclass."
)

var claimKeys = []corev1.ResourceName{corev1.ResourcePersistentVolumeClaims, corev1.ResourceRequestsStorage}

func classKey(class string, key corev1.ResourceName) corev1.ResourceName {
	return corev1.ResourceName(class+classInfix) + key
}

// amountNamed returns the amount that one of Kubernetes' keys limits.
func amountNamed(key corev1.ResourceName) (amount, bool) {
	if i := slices.IndexFunc(fixedAmounts, func(a amount) bool { return key == a.key || key != "" && key == a.alias }); i >= 0 {
		return fixedAmounts[i], true
	}
	if class, rest, ok := strings.Cut(string(key), classInfix); ok {
		return amount{key: key, suffix: classPrefix + class + "." + rest, scale: 1, ofClaims: true}, slices.Contains(claimKeys, corev1.ResourceName(rest))
	}
	// Huge pages and extended resources cannot be overcommitted, so only their requests have keys.
	name, isRequest := strings.CutPrefix(string(key), requests)
	switch domain, _, hasDomain := strings.Cut(name, "/"); {
	case !hasDomain && strings.HasPrefix(name, corev1.ResourceHugePagesPrefix):
		return amount{key: corev1.ResourceName(requests + name), alias: corev1.ResourceName(name), suffix: requests + name, scale: 1}, true
	case hasDomain && isRequest && !strings.Contains(domain, "_") && !strings.Contains(name, corev1.ResourceDefaultNamespacePrefix):
		// A key may have one slash. No domain has an underscore, so that can stand for it.
		return amount{key: key, suffix: strings.Replace(string(key), "/", "_", 1), scale: 1}, true
	}
	return amount{}, false
}

// amountOfType returns the amount that a key limits for one type alone. It is typeKey's inverse.
func amountOfType(resource schema.GroupResource, key corev1.ResourceName) (amount, bool) {
	suffix, ok := strings.CutPrefix(string(key), resource.String()+"/")
	if !ok {
		return amount{}, false
	}
	if i := slices.IndexFunc(fixedAmounts, func(a amount) bool { return a.suffix == suffix }); i >= 0 {
		return fixedAmounts[i], true
	}
	shared := corev1.ResourceName(strings.Replace(suffix, "_", "/", 1))
	if rest, ok := strings.CutPrefix(suffix, classPrefix); ok {
		for _, claimKey := range claimKeys {
			if class, ok := strings.CutSuffix(rest, "."+string(claimKey)); ok {
				shared = classKey(class, claimKey)
			}
		}
	}
	a, ok := amountNamed(shared)
	return a, ok && a.suffix == suffix
}

func (a amount) typeKey(resource schema.GroupResource) corev1.ResourceName {
	return corev1.ResourceName(resource.String() + "/" + a.suffix)
}
