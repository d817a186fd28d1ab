package recount

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// tally holds, for some keys of one quota, the sources whose objects are charged to each.
type tally map[corev1.ResourceName][]*source

// cached counts from the caches. It leaves out the keys of one that has not been filled.
func (t tally) cached(q *corev1.ResourceQuota) corev1.ResourceList {
	total, _ := t.count(q, func(s *source) ([]*entry, error) { return s.cached(q.Namespace) })
	return total
}

// listed counts what the server holds now. An error costs only the keys of the resource that it is about.
func (t tally) listed(ctx context.Context, q *corev1.ResourceQuota) (corev1.ResourceList, error) {
	return t.count(q, func(s *source) ([]*entry, error) { return s.listed(ctx, q.Namespace) })
}

func (t tally) count(q *corev1.ResourceQuota, read func(*source) ([]*entry, error)) (corev1.ResourceList, error) {
	total, keysOf := corev1.ResourceList{}, map[*source][]corev1.ResourceName{}
	for key, sources := range t {
		total[key] = resource.Quantity{Format: resource.DecimalSI}
		for _, s := range sources {
			keysOf[s] = append(keysOf[s], key)
		}
	}
	var errs []error
	for s, keys := range keysOf {
		entries, err := read(s)
		errs = append(errs, err)
		entries = slices.DeleteFunc(entries, func(e *entry) bool { return !e.traits.InScopes(q.Spec) })
		for _, key := range keys {
			sum, counted := total[key]
			if err != nil || !counted {
				delete(total, key)
				continue
			}
			for _, e := range entries {
				if amount, ok := e.usage[key]; ok {
					sum.Add(amount.DeepCopy())
				}
			}
			total[key] = sum
		}
	}
	return total, errors.Join(errs...)
}
