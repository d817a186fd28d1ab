package usage

import (
	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/vestibule/vestibule/internal/workload"
)

// normalized returns a copy of a pod spec as Kubernetes would store it: a limit without a request
// is also the request. A template may be unvalidated, so every figure is bounded too, and one that
// Kubernetes would refuse as too small for another is raised, lest it hide that other.
func normalized(spec *corev1.PodSpec) *corev1.PodSpec {
	spec = spec.DeepCopy()
	bound(spec.Overhead)
	for c := range (workload.View{Pod: spec}).Containers() {
		normalize(&c.Resources, nil)
	}
	if own := spec.Resources; own != nil {
		requested := resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
		normalize(own, requested)
		raise(own.Requests, requested)
		raise(own.Limits, requested)
		// The containers' limits may add up to more than the pod's, which they then share.
		for _, c := range spec.Containers {
			raise(own.Limits, c.Resources.Limits)
		}
	}
	return spec
}

func normalize(r *corev1.ResourceRequirements, requestedElsewhere corev1.ResourceList) {
	bound(r.Limits)
	bound(r.Requests)
	for name, limit := range r.Limits {
		_, here := r.Requests[name]
		if _, elsewhere := requestedElsewhere[name]; !here && !elsewhere {
			r.Requests = quota.Add(r.Requests, corev1.ResourceList{name: limit})
		}
	}
	raise(r.Limits, r.Requests)
}

// raise brings each figure that a list has up to its floor.
func raise(list, floors corev1.ResourceList) {
	for name, q := range list {
		if floor := floors[name]; q.Cmp(floor) < 0 {
			list[name] = floor.DeepCopy()
		}
	}
}

func bound(list corev1.ResourceList) {
	for name, q := range list {
		list[name] = bounded(q)
	}
}
