package usage

import (
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quota "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/vestibule/vestibule/internal/workload"
)

// Cost is all that a quota needs to know of an object.
type Cost struct {
	// Usage is the charge under each key. A key that is absent costs nothing.
	Usage corev1.ResourceList
	// Unstated lists, for each key of cpu or memory, the containers that give no figure for it.
	Unstated map[corev1.ResourceName][]string
	Traits
}

// Measure returns an object's cost. If its pod spec or claims are malformed it returns an error,
// along with the cost of the bare object.
func (m Meter) Measure(gvr schema.GroupVersionResource, obj runtime.Object) (Cost, error) {
	view, err := m.Workloads.Read(gvr, obj)
	if err != nil || gvr.GroupResource() == pods && finished(obj) {
		view = workload.View{}
	}
	return m.MeasureView(gvr, view), err
}

// MeasureView returns the cost of the object that a view shows.
func (m Meter) MeasureView(gvr schema.GroupVersionResource, view workload.View) Cost {
	gr := gvr.GroupResource()
	cost := Cost{Usage: corev1.ResourceList{}, Unstated: map[corev1.ResourceName][]string{}}
	for _, key := range m.countKeys(gr) {
		cost.Usage[key] = count(1)
	}
	each := claimUsage(view.Claims)
	var unstated map[corev1.ResourceName][]string
	if view.Pod != nil {
		view.Pod = normalized(view.Pod)
		each, unstated, cost.Traits = quota.Add(each, podUsage(view.Pod)), unstatedIn(view), traitsOf(view.Pod)
	}
	for name, q := range each {
		a, ok := amountNamed(name)
		if !ok {
			continue
		}
		total := times(q, int64(max(view.Replicas, 0)))
		whole := times(total, a.scale)
		whole.RoundUp(0)
		cost.Usage[a.typeKey(gr)] = whole
		for _, key := range m.sharedKeys(gr, a) {
			cost.Usage[key] = total
		}
	}
	for _, a := range fixedAmounts {
		if containers := unstated[a.key]; len(containers) > 0 {
			for _, key := range append(m.sharedKeys(gr, a), a.typeKey(gr)) {
				cost.Unstated[key] = containers
			}
		}
	}
	cost.Usage = quota.RemoveZeros(cost.Usage)
	return cost
}

// Exceeds reports whether going from old to c needs a quota's consent: it uses more, enters other
// scopes, or has a further container that states no figure.
func (c Cost) Exceeds(old Cost) bool {
	for key, containers := range c.Unstated {
		if len(containers) > len(old.Unstated[key]) {
			return true
		}
	}
	return c.Traits != old.Traits || !quota.IsZero(quota.SubtractWithNonNegativeResult(c.Usage, old.Usage))
}

func podUsage(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec}
	used := corev1.ResourceList{corev1.ResourcePods: count(1)}
	for name, q := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		used["requests."+name] = q
	}
	for name, q := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		used["limits."+name] = q
	}
	return used
}

func claimUsage(claims []workload.Claim) corev1.ResourceList {
	used := corev1.ResourceList{}
	add := func(key corev1.ResourceName, q resource.Quantity) {
		sum := used[key]
		sum.Add(q)
		used[key] = sum
	}
	for _, claim := range claims {
		storage := bounded(claim.Spec.Resources.Requests[corev1.ResourceStorage]).DeepCopy()
		storage.RoundUp(0)
		class := volumehelper.GetPersistentVolumeClaimClass(claim.PersistentVolumeClaim)
		for key, q := range (corev1.ResourceList{corev1.ResourcePersistentVolumeClaims: count(1), corev1.ResourceRequestsStorage: storage}) {
			add(key, q)
			if class != "" {
				add(classKey(class, key), q)
			}
		}
	}
	return used
}

func unstatedIn(view workload.View) map[corev1.ResourceName][]string {
	unstated := map[corev1.ResourceName][]string{}
	var whole corev1.ResourceRequirements
	if view.Pod.Resources != nil {
		whole = *view.Pod.Resources
	}
	for c := range view.Containers() {
		if c.Ephemeral() {
			continue
		}
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			note := func(key corev1.ResourceName, container, pod corev1.ResourceList) {
				_, byContainer := container[name]
				if _, byPod := pod[name]; !byContainer && !byPod {
					unstated[key] = append(unstated[key], fmt.Sprintf("%s (%q)", c.Path(view.PodPath), c.Name))
				}
			}
			note("requests."+name, c.Resources.Requests, whole.Requests)
			note("limits."+name, c.Resources.Limits, whole.Limits)
		}
	}
	return unstated
}

// bounded keeps a negative figure from paying for another, and a vast exponent out of arithmetic.
func bounded(q resource.Quantity) resource.Quantity {
	switch {
	case q.Sign() <= 0:
		return count(0)
	case q.AsApproximateFloat64() > math.MaxInt64:
		return *resource.NewQuantity(math.MaxInt64, resource.DecimalSI)
	}
	return q
}

func finished(obj runtime.Object) bool {
	var phase string
	switch pod := obj.(type) {
	case *corev1.Pod:
		phase = string(pod.Status.Phase)
	case *unstructured.Unstructured:
		phase, _, _ = unstructured.NestedString(pod.Object, "status", "phase")
	}
	return slices.Contains([]corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}, corev1.PodPhase(phase))
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }

func times(q resource.Quantity, n int64) resource.Quantity {
	q = q.DeepCopy()
	q.Mul(n)
	return q
}
