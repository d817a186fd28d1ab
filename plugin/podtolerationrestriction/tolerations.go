package podtolerationrestriction

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/internal/workload"
)

func memoryPressure() corev1.Toleration {
	return corev1.Toleration{Key: corev1.TaintNodeMemoryPressure, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
}

// addDefaults merges in the defaults and, unless the pod is BestEffort, the toleration of memory pressure.
func addDefaults(view workload.View, defaults []corev1.Toleration) {
	own := view.Pod.Tolerations
	all := append(make([]corev1.Toleration, 0, len(own)+len(defaults)+1), own...)
	for i := range defaults {
		all = append(all, *defaults[i].DeepCopy())
	}
	if !isBestEffort(view) {
		all = append(all, memoryPressure())
	}
	if len(all) > len(own) {
		view.Pod.Tolerations = dropCovered(all)
	}
}

// dropCovered removes, in place, each entry that another covers. Of equal ones the first stays.
func dropCovered(all []corev1.Toleration) []corev1.Toleration {
	kept := all[:0]
	for i, t := range all {
		widens := func(later corev1.Toleration) bool { return !equal(later, t) && covers(later, t) }
		if !coveredBy(kept, t) && !slices.ContainsFunc(all[i+1:], widens) {
			kept = append(kept, t)
		}
	}
	return kept
}

func coveredBy(list []corev1.Toleration, t corev1.Toleration) bool {
	return slices.ContainsFunc(list, func(entry corev1.Toleration) bool { return covers(entry, t) })
}

// covers reports whether a tolerates every taint that b does, for at least as long.
func covers(a, b corev1.Toleration) bool {
	exists := a.Operator == corev1.TolerationOpExists
	switch {
	case a.Key != b.Key && (a.Key != "" || !exists), a.Effect != b.Effect && a.Effect != "":
		return false
	case a.Effect == corev1.TaintEffectNoExecute && a.TolerationSeconds != nil &&
		(b.TolerationSeconds == nil || *b.TolerationSeconds > *a.TolerationSeconds):
		return false
	}
	// As in Kubernetes, b must spell out Equal, though a need not.
	sameValue := (a.Operator == corev1.TolerationOpEqual || a.Operator == "") && b.Operator == corev1.TolerationOpEqual && a.Value == b.Value
	return exists || sameValue || equal(a, b)
}

func equal(a, b corev1.Toleration) bool {
	return a.MatchToleration(&b) && ptr.Equal(a.TolerationSeconds, b.TolerationSeconds)
}

// conflict returns a default that has the key of t. What addDefaults adds is never a conflict,
// since the same object is admitted again after a webhook and at its reveal.
func conflict(t corev1.Toleration, defaults []corev1.Toleration) (corev1.Toleration, bool) {
	i := slices.IndexFunc(defaults, func(d corev1.Toleration) bool { return d.Key == t.Key })
	if i < 0 || equal(t, memoryPressure()) || slices.ContainsFunc(defaults, func(d corev1.Toleration) bool { return equal(d, t) }) {
		return corev1.Toleration{}, false
	}
	return defaults[i], true
}

func isBestEffort(view workload.View) bool {
	// As in Kubernetes 1.34, a pod's own resources decide alone, even if they are empty.
	if own := view.Pod.Resources; own != nil {
		return !reserves(own)
	}
	for c := range view.Containers() {
		if reserves(&c.Resources) {
			return false
		}
	}
	return true
}

func reserves(r *corev1.ResourceRequirements) bool {
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if request, limit := r.Requests[name], r.Limits[name]; request.Sign() > 0 || limit.Sign() > 0 {
			return true
		}
	}
	return false
}

// describe writes a toleration as the annotations do.
func describe(t corev1.Toleration) []byte {
	text, _ := json.Marshal(t) // strings and a number cannot fail
	return text
}
