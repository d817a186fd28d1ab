package limitranger

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// amount is a quantity in thousandths, the precision that Kubernetes enforces. As a float it is
// right to the byte up to petabytes, and neither wraps around nor takes long for a quantity like 1e999999.
type amount struct {
	milli  float64
	set    bool
	binary bool
}

func amountOf(list corev1.ResourceList, name corev1.ResourceName) amount {
	q, found := list[name]
	if !found {
		return amount{}
	}
	a := amount{set: true, binary: q.Format == resource.BinarySI}
	switch value := q.AsApproximateFloat64(); {
	case q.IsZero():
	case math.Abs(value) < float64(resource.MaxMilliValue):
		a.milli = float64(q.MilliValue())
	default:
		a.milli = value * 1000
	}
	return a
}

func (a amount) plus(b amount) amount {
	return amount{a.milli + b.milli, a.set || b.set, a.binary || b.binary}
}

func (a amount) atLeast(b amount) amount {
	if b.set && (!a.set || b.milli > a.milli) {
		return b
	}
	return a
}

func (a amount) or(b amount) amount {
	if a.set {
		return a
	}
	return b
}

func (a amount) String() string {
	switch {
	case !a.set:
		return "not set"
	case math.Abs(a.milli) >= math.MaxInt64:
		return strconv.FormatFloat(a.milli/1000, 'g', -1, 64)
	case a.binary:
		return resource.NewMilliQuantity(int64(a.milli), resource.BinarySI).String()
	}
	return resource.NewMilliQuantity(int64(a.milli), resource.DecimalSI).String()
}

// usage is the request and the limit for one resource.
type usage struct{ request, limit amount }

// usageOf counts a limit without a request as the request too, as a Pod's defaulting does.
func usageOf(r *corev1.ResourceRequirements, name corev1.ResourceName) usage {
	limit := amountOf(r.Limits, name)
	return usage{amountOf(r.Requests, name).or(limit), limit}
}

func (u usage) plus(v usage) usage { return usage{u.request.plus(v.request), u.limit.plus(v.limit)} }

func (u usage) atLeast(v usage) usage {
	return usage{u.request.atLeast(v.request), u.limit.atLeast(v.limit)}
}

// raisedTo brings the figures that are set up to a floor, or to zero where that has none.
func (u usage) raisedTo(floor usage) usage {
	raise := func(a, floor amount) amount {
		if a.set && a.milli < floor.milli {
			a.milli, a.binary = floor.milli, floor.binary
		}
		return a
	}
	return usage{raise(u.request, floor.request), raise(u.limit, floor.limit)}
}

// totalOf returns the most that a pod uses at once. It agrees with k8s.io/component-helpers,
// which needs a valid, defaulted Pod and builds several maps for each call. A template may be
// unvalidated, so no figure can hide another by being negative, or too small to hold it.
func totalOf(pod *corev1.PodSpec, name corev1.ResourceName) usage {
	var running, peak usage
	var largestLimit amount
	for i := range pod.InitContainers {
		c := &pod.InitContainers[i]
		during := running.plus(usageOf(&c.Resources, name).raisedTo(usage{}))
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			running = during
		}
		peak = peak.atLeast(during)
	}
	for i := range pod.Containers {
		u := usageOf(&pod.Containers[i].Resources, name).raisedTo(usage{})
		running, largestLimit = running.plus(u), largestLimit.atLeast(u.limit)
	}
	total := running.atLeast(peak)
	if own := pod.Resources; own != nil && (name == corev1.ResourceCPU || name == corev1.ResourceMemory) {
		// The containers' limits may add up to more than the pod's, which they then share.
		u := usage{amountOf(own.Requests, name), amountOf(own.Limits, name)}.raisedTo(usage{total.request, largestLimit.atLeast(total.request)})
		return usage{u.request.or(total.request).or(u.limit), u.limit.or(total.limit)}
	}
	return total
}
