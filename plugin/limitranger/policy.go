package limitranger

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// policy is the LimitRanges of one namespace, ready to apply.
type policy struct {
	// requests and limits are the defaults, sorted by resource.
	requests, limits      []fallback
	container, pod, claim []bound
}

// fallback is a default request or limit.
type fallback struct {
	origin   string // the range's name
	resource corev1.ResourceName
	value    resource.Quantity
}

// bound is what one item of a range says about one resource.
type bound struct {
	origin          string
	kind            corev1.LimitType
	resource        corev1.ResourceName
	min, max, ratio amount
	// fault says why the item makes no sense, if so. Not every server validates ranges.
	fault string
}

// compile takes ranges in name order. The first that has a default for a resource supplies it.
func compile(ranges []*corev1.LimitRange) *policy {
	p := &policy{}
	for _, r := range ranges {
		// Within one range, the last item supplies it.
		for _, item := range slices.Backward(r.Spec.Limits) {
			for _, name := range resourcesOf(item) {
				p.add(r.Name, item, name)
			}
		}
	}
	for _, defaults := range [][]fallback{p.requests, p.limits} {
		slices.SortFunc(defaults, func(a, b fallback) int { return strings.Compare(string(a.resource), string(b.resource)) })
	}
	return p
}

func resourcesOf(item corev1.LimitRangeItem) (names []corev1.ResourceName) {
	for _, list := range []corev1.ResourceList{item.Min, item.Max, item.MaxLimitRequestRatio, item.Default, item.DefaultRequest} {
		names = slices.AppendSeq(names, maps.Keys(list))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *policy) add(origin string, item corev1.LimitRangeItem, name corev1.ResourceName) {
	b := bound{
		origin: origin, kind: item.Type, resource: name, fault: faultOf(item, name),
		min: amountOf(item.Min, name), max: amountOf(item.Max, name), ratio: amountOf(item.MaxLimitRequestRatio, name),
	}
	switch item.Type {
	case corev1.LimitTypeContainer:
		if b.min.set || b.max.set || b.ratio.set || b.fault != "" {
			p.container = append(p.container, b)
		}
		if b.fault == "" {
			p.limits = b.addDefault(p.limits, item.Default, item.Max)
			p.requests = b.addDefault(p.requests, item.DefaultRequest, item.Default, item.Max, item.Min)
		}
	case corev1.LimitTypePod:
		p.pod = append(p.pod, b)
	case corev1.LimitTypePersistentVolumeClaim:
		p.claim = append(p.claim, b)
	}
}

// addDefault takes the resource from the first source that has it, unless it has a default already.
func (b bound) addDefault(defaults []fallback, sources ...corev1.ResourceList) []fallback {
	if slices.ContainsFunc(defaults, func(d fallback) bool { return d.resource == b.resource }) {
		return defaults
	}
	for _, source := range sources {
		if value, found := source[b.resource]; found {
			return append(defaults, fallback{b.origin, b.resource, value})
		}
	}
	return defaults
}

// faultOf checks that 0 ≤ min ≤ defaultRequest ≤ default ≤ max, and that the ratio is at least 1.
func faultOf(item corev1.LimitRangeItem, name corev1.ResourceName) string {
	floor, floorName := amount{}, "zero"
	for _, step := range []struct {
		field string
		list  corev1.ResourceList
	}{{"min", item.Min}, {"defaultRequest", item.DefaultRequest}, {"default", item.Default}, {"max", item.Max}} {
		if value := amountOf(step.list, name); value.set {
			if value.milli < floor.milli {
				return fmt.Sprintf("%s %s is less than %s", step.field, value, floorName)
			}
			floor, floorName = value, fmt.Sprintf("%s %s", step.field, value)
		}
	}
	if ratio := amountOf(item.MaxLimitRequestRatio, name); ratio.set && ratio.milli < 1000 {
		return fmt.Sprintf("maxLimitRequestRatio %s is less than 1", ratio)
	}
	return ""
}
