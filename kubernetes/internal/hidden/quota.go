package hidden

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/client-go/dynamic"
	"k8s.io/kubernetes/pkg/apis/core"
	coreconversion "k8s.io/kubernetes/pkg/apis/core/v1"

	"github.com/vestibule/vestibule/internal/kube"
)

// recountDelay gathers the ends of many pending objects into one count.
const recountDelay = 200 * time.Millisecond

// Admit adds the pending objects to a count by the quota controller, which would otherwise give their share away.
func (h *Objects) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	written, ok := a.GetObject().(*core.ResourceQuota)
	if !ok || a.GetSubresource() != "status" || a.GetUserInfo() == nil || !kube.IsSystem(a.GetUserInfo()) {
		return nil
	}
	q := &corev1.ResourceQuota{}
	if err := coreconversion.Convert_core_ResourceQuota_To_v1_ResourceQuota(written.DeepCopy(), q, nil); err != nil {
		return err
	}
	for _, p := range h.placesIn(a.GetNamespace()) {
		used, err := h.usage(ctx, q, p)
		if err != nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot count the pending %s: %v", p.resource.GroupResource(), err))
		}
		for name, amount := range used {
			if counted, ok := written.Status.Used[core.ResourceName(name)]; ok && counted.Cmp(amount) < 0 {
				written.Status.Used[core.ResourceName(name)] = amount
			}
		}
	}
	return nil
}

// recount gives back the share of pending objects that have gone, of which the quota controller hears nothing.
func (h *Objects) recount(ctx context.Context, p place) error {
	cached, err := h.quotas.ResourceQuotas(p.namespace).List(labels.Everything())
	if err != nil {
		return err
	}
	client := h.client.CoreV1().ResourceQuotas(p.namespace)
	for _, q := range cached {
		// It is read before the objects are, so that a charge which they lack makes the write conflict.
		if q, err = client.Get(ctx, q.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		used, err := h.usage(ctx, q, p)
		if err != nil {
			return err
		}
		if used = quota.Mask(used, quota.ResourceNames(q.Status.Used)); quota.Equals(used, quota.Mask(q.Status.Used, quota.ResourceNames(used))) {
			continue
		}
		maps.Copy(q.Status.Used, used)
		if _, err := client.UpdateStatus(ctx, q, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// usage returns what all the objects of a place, pending or not, use of a quota.
func (h *Objects) usage(ctx context.Context, q *corev1.ResourceQuota, p place) (corev1.ResourceList, error) {
	evaluator := h.evaluators.Get(p.resource.GroupResource())
	if evaluator == nil {
		evaluator = generic.NewObjectCountEvaluator(p.resource.GroupResource(), nil, "")
	}
	names, used := evaluator.MatchingResources(quota.ResourceNames(q.Status.Hard)), corev1.ResourceList{}
	if len(names) == 0 {
		return used, nil
	}
	for _, name := range names {
		used[name] = resource.Quantity{Format: resource.DecimalSI}
	}
	version := p.resource.GroupVersion()
	list, err := h.client.CoreV1().RESTClient().Get().AbsPath(dynamic.LegacyAPIPathResolverFunc(version.WithKind("")), version.Group, version.Version).
		Namespace(p.namespace).Resource(p.resource.Resource).Do(ctx).Get()
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		if matches, err := evaluator.Matches(q, item); err != nil || !matches {
			return err
		}
		own, err := evaluator.Usage(item)
		used = quota.Add(used, quota.Mask(own, names))
		return err
	})
	return used, err
}
