// Package usage measures what an object costs under each key of a ResourceQuota.
// Admission and the recount share it, so that they agree.
package usage

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/quota/v1/generic"

	"github.com/vestibule/vestibule/plugin/workload"
)

// Meter measures objects. Its zero value knows core Pods and claims, and counts everything else.
type Meter struct {
	Workloads *workload.Set
	// Standalone charges every type to Kubernetes' own keys, such as requests.cpu. Behind a host
	// those are for Pods and claims alone, since the host would erase any other charge.
	Standalone bool
	// Webhook charges no object counts. The cluster that calls a webhook charges them itself.
	Webhook bool
}

// WebhookPlugin is the ResourceQuota plugin, as a program that serves it as a webhook sees it.
type WebhookPlugin interface {
	// LeaveCountsToCluster sets Webhook in the plugin's meter.
	LeaveCountsToCluster()
}

// An amount is something that pods or claims consume.
type amount struct {
	// key is Kubernetes' name for it, and alias its short one, if any.
	key, alias corev1.ResourceName
	// suffix follows "RESOURCE.GROUP/" in the key that limits one type alone. A host accepts only
	// whole numbers under such a key, so there cpu is counted in thousandths.
	suffix string
	scale  int64
}

var (
	podAmounts = []amount{
		{corev1.ResourcePods, "", "pods", 1},
		{corev1.ResourceRequestsCPU, corev1.ResourceCPU, "requests.millicpu", 1000},
		{corev1.ResourceRequestsMemory, corev1.ResourceMemory, "requests.memory", 1},
		{corev1.ResourceRequestsEphemeralStorage, corev1.ResourceEphemeralStorage, "requests.ephemeral-storage", 1},
		{corev1.ResourceLimitsCPU, "", "limits.millicpu", 1000},
		{corev1.ResourceLimitsMemory, "", "limits.memory", 1},
		{corev1.ResourceLimitsEphemeralStorage, "", "limits.ephemeral-storage", 1},
	}
	claimAmounts = []amount{
		{corev1.ResourcePersistentVolumeClaims, "", "persistentvolumeclaims", 1},
		{corev1.ResourceRequestsStorage, "", "requests.storage", 1},
	}
	// countedByName are the core resources whose bare name is a key for their number.
	countedByName = []corev1.ResourceName{
		corev1.ResourceConfigMaps, corev1.ResourceQuotas, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceServices,
	}
	pods   = corev1.Resource("pods")
	claims = corev1.Resource("persistentvolumeclaims")
)

// Keys returns the quota keys that a resource's objects are charged to.
func (m Meter) Keys(resource schema.GroupVersionResource) []corev1.ResourceName {
	keys := m.countKeys(resource.GroupResource())
	for _, a := range m.amounts(resource) {
		keys = append(keys, a.typeKey(resource.GroupResource()))
		keys = append(keys, m.sharedKeys(resource.GroupResource(), a)...)
	}
	return keys
}

// Resources returns the resources whose objects may be charged to a key, and none for an unknown key.
func (m Meter) Resources(key corev1.ResourceName) []schema.GroupResource {
	if IsCountKey(key) {
		return []schema.GroupResource{schema.ParseGroupResource(strings.TrimPrefix(string(key), "count/"))}
	}
	amounts := slices.Concat(podAmounts, claimAmounts)
	return slices.DeleteFunc(m.Workloads.Resources(), func(resource schema.GroupResource) bool {
		return !slices.ContainsFunc(amounts, func(a amount) bool {
			return key == a.typeKey(resource) || slices.Contains(m.sharedKeys(resource, a), key)
		})
	})
}

// IsCountKey reports whether a key limits the number of one resource's objects.
func IsCountKey(key corev1.ResourceName) bool {
	return strings.HasPrefix(string(key), "count/") || slices.Contains(countedByName, key)
}

// IsTypeKey reports whether a key limits one type's consumption, as RESOURCE.GROUP/requests.memory
// does. A host's controller manager leaves such keys alone.
func (m Meter) IsTypeKey(key corev1.ResourceName) bool {
	resources := m.Resources(key)
	return len(resources) == 1 && strings.HasPrefix(string(key), resources[0].String()+"/")
}

func (m Meter) amounts(resource schema.GroupVersionResource) []amount {
	var amounts []amount
	if m.Workloads.HasPod(resource) {
		amounts = append(amounts, podAmounts...)
	}
	if m.Workloads.HasClaims(resource) {
		amounts = append(amounts, claimAmounts...)
	}
	return amounts
}

func (m Meter) sharedKeys(resource schema.GroupResource, a amount) []corev1.ResourceName {
	switch {
	case !m.Standalone && resource != pods && resource != claims:
		return nil
	case a.alias == "":
		return []corev1.ResourceName{a.key}
	}
	return []corev1.ResourceName{a.key, a.alias}
}

func (a amount) typeKey(resource schema.GroupResource) corev1.ResourceName {
	return corev1.ResourceName(resource.String() + "/" + a.suffix)
}

func (m Meter) countKeys(resource schema.GroupResource) []corev1.ResourceName {
	if m.Webhook {
		return nil
	}
	keys := []corev1.ResourceName{generic.ObjectCountQuotaResourceNameFor(resource)}
	if name := corev1.ResourceName(resource.String()); slices.Contains(countedByName, name) {
		keys = append(keys, name)
	}
	return keys
}
