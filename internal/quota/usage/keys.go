// Package usage measures what an object costs under each key of a ResourceQuota.
// Admission and the recount share it, so that they agree.
package usage

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/quota/v1/generic"

	"github.com/vestibule/vestibule/internal/workload"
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

var (
	// countedByName are the core resources whose bare name is a key for their number.
	countedByName = []corev1.ResourceName{
		corev1.ResourceConfigMaps, corev1.ResourceQuotas, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceServices,
	}
	pods   = corev1.Resource("pods")
	claims = corev1.Resource("persistentvolumeclaims")
)

// Charges reports whether a resource's objects are charged to a key.
func (m Meter) Charges(resource schema.GroupVersionResource, key corev1.ResourceName) bool {
	if IsCountKey(key) {
		return slices.Contains(m.countKeys(resource.GroupResource()), key)
	}
	a, ok := m.amountUnder(resource.GroupResource(), key)
	return ok && (a.ofClaims && m.Workloads.HasClaims(resource) || !a.ofClaims && m.Workloads.HasPod(resource))
}

// Resources returns the resources whose objects may be charged to a key, and none for an unknown key.
func (m Meter) Resources(key corev1.ResourceName) []schema.GroupResource {
	if IsCountKey(key) {
		return []schema.GroupResource{schema.ParseGroupResource(strings.TrimPrefix(string(key), "count/"))}
	}
	return slices.DeleteFunc(m.Workloads.Resources(), func(resource schema.GroupResource) bool {
		_, ok := m.amountUnder(resource, key)
		return !ok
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

// amountUnder returns what a key limits of a resource, if its objects have that.
func (m Meter) amountUnder(resource schema.GroupResource, key corev1.ResourceName) (amount, bool) {
	if a, ok := amountOfType(resource, key); ok {
		return a, true
	}
	a, ok := amountNamed(key)
	return a, ok && m.shares(resource)
}

// shares reports whether a resource is charged to Kubernetes' own keys.
func (m Meter) shares(resource schema.GroupResource) bool {
	return m.Standalone || resource == pods || resource == claims
}

func (m Meter) sharedKeys(resource schema.GroupResource, a amount) []corev1.ResourceName {
	switch {
	case !m.shares(resource):
		return nil
	case a.alias == "":
		return []corev1.ResourceName{a.key}
	}
	return []corev1.ResourceName{a.key, a.alias}
}

// CountsInScopes reports whether a quota with scopes can limit the number of a resource's objects.
// A host takes only its Pods and claims to be in any scope, so it sets any other such count to zero.
func (m Meter) CountsInScopes(resource schema.GroupResource) bool { return m.shares(resource) }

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
