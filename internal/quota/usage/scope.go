package usage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/internal/workload"
)

// Traits are the facts about a pod that a quota's scopes select by.
type Traits struct {
	hasPod, terminating, bestEffort, crossNamespace bool
	priorityClass                                   string
}

// InScopes reports whether the object meets all of a quota's scopes.
func (t Traits) InScopes(spec corev1.ResourceQuotaSpec) bool {
	for _, scope := range spec.Scopes {
		if !t.Meets(corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}) {
			return false
		}
	}
	return spec.ScopeSelector == nil || !slices.ContainsFunc(spec.ScopeSelector.MatchExpressions,
		func(r corev1.ScopedResourceSelectorRequirement) bool { return !t.Meets(r) })
}

// Meets reports whether the object is in one scope. An object without a pod spec is in none.
func (t Traits) Meets(r corev1.ScopedResourceSelectorRequirement) bool {
	if !t.hasPod {
		return false
	}
	var has bool
	switch r.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		has = t.terminating
	case corev1.ResourceQuotaScopeNotTerminating:
		has = !t.terminating
	case corev1.ResourceQuotaScopeBestEffort:
		has = t.bestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		has = !t.bestEffort
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		has = t.crossNamespace
	case corev1.ResourceQuotaScopePriorityClass:
		byValue := r.Operator == corev1.ScopeSelectorOpIn || r.Operator == corev1.ScopeSelectorOpNotIn
		has = t.priorityClass != "" && (!byValue || slices.Contains(r.Values, t.priorityClass))
	default:
		return false
	}
	// Validation lets only PriorityClass be negated, but a stored quota may not have met it.
	return has != (r.Operator == corev1.ScopeSelectorOpDoesNotExist || r.Operator == corev1.ScopeSelectorOpNotIn)
}

func traitsOf(pod *corev1.PodSpec) Traits {
	bestEffort := pod.Resources == nil || !reserves(*pod.Resources)
	for c := range (workload.View{Pod: pod}).Containers() {
		bestEffort = bestEffort && (c.Ephemeral() || !reserves(c.Resources))
	}
	return Traits{
		hasPod:         true,
		terminating:    pod.ActiveDeadlineSeconds != nil && *pod.ActiveDeadlineSeconds >= 0,
		bestEffort:     bestEffort,
		crossNamespace: crossesNamespaces(pod.Affinity),
		priorityClass:  pod.PriorityClassName,
	}
}

func reserves(r corev1.ResourceRequirements) bool {
	return !r.Requests.Cpu().IsZero() || !r.Requests.Memory().IsZero() || !r.Limits.Cpu().IsZero() || !r.Limits.Memory().IsZero()
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	crosses := func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	}
	return slices.ContainsFunc([]*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)}, func(a *corev1.PodAffinity) bool {
		return a != nil && (slices.ContainsFunc(a.RequiredDuringSchedulingIgnoredDuringExecution, crosses) ||
			slices.ContainsFunc(a.PreferredDuringSchedulingIgnoredDuringExecution, func(w corev1.WeightedPodAffinityTerm) bool { return crosses(w.PodAffinityTerm) }))
	})
}
