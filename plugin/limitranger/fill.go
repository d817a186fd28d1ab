package limitranger

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

const (
	annotation = "kubernetes.io/limit-ranger"
	heading    = "LimitRanger plugin set: "
)

// fill gives containers the defaults that they lack, and records that as Kubernetes does.
// An update leaves alone the containers whose resources it does not change.
func (p *policy) fill(r adapter.Request) (violations adapter.Violations) {
	record := append(make([]byte, 0, 512), heading...)
	isUpdate, isTemplate := r.Old.Pod != nil, !adapter.IsPod(r.Attributes)
	for _, list := range []struct {
		field, noun string
		containers  []corev1.Container
	}{{"containers", "container ", r.Pod.Containers}, {"initContainers", "init container ", r.Pod.InitContainers}} {
		for i := range list.containers {
			c := workload.Container{Container: &list.containers[i], List: list.field, Index: i}
			if isUpdate {
				if old := r.OldContainer(c); old != nil && equality.Semantic.DeepEqual(old.Resources, c.Resources) {
					continue
				}
			}
			if isTemplate {
				violations = append(violations, p.outgrown(r.View, c)...)
			}
			// A limit without a request is the request too, so it takes no default.
			record = fillList(record, &c.Resources.Requests, c.Resources.Limits, p.requests, " request for ", list.noun, c.Name)
			record = fillList(record, &c.Resources.Limits, nil, p.limits, " limit for ", list.noun, c.Name)
		}
	}
	if len(record) > len(heading) {
		adapter.Record(r.PodMeta, annotation, string(record[:len(record)-len(adapter.Separator)]))
	}
	return violations
}

// fillList adds to a list the defaults that neither it nor implied has. It appends to the record
// an entry such as "cpu, memory request for container app; ".
func fillList(record []byte, list *corev1.ResourceList, implied corev1.ResourceList, defaults []fallback, side, noun, name string) []byte {
	start := len(record)
	for i := range defaults {
		d := &defaults[i]
		if _, found := (*list)[d.resource]; found {
			continue
		}
		if _, found := implied[d.resource]; found {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[d.resource] = d.value.DeepCopy()
		if len(record) > start {
			record = append(record, ", "...)
		}
		record = append(record, d.resource...)
	}
	if len(record) > start {
		record = append(append(record, side...), noun...)
		record = append(append(record, name...), adapter.Separator...)
	}
	return record
}

// outgrown finds requests above the default limit that they are about to get. A Pod's own
// validation refuses those; a template would be stored, and every pod made from it refused.
func (p *policy) outgrown(view workload.View, c workload.Container) (violations adapter.Violations) {
	for i := range p.limits {
		d := &p.limits[i]
		if u := usageOf(&c.Resources, d.resource); u.request.set && !u.limit.set {
			if limit := amountOf(corev1.ResourceList{d.resource: d.value}, d.resource); u.request.milli > limit.milli {
				violations.Add(c.Path(view.PodPath).Child("resources", requests).Key(string(d.resource)),
					"LimitRange %q, for container %q: the request %s is above the default limit %s; set a limit too", d.origin, c.Name, u.request, limit)
			}
		}
	}
	return violations
}
