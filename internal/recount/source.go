package recount

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/internal/usage"
)

// source knows the cost of each object of one resource.
type source struct {
	resource schema.GroupVersionResource
	meter    usage.Meter
	client   dynamic.NamespaceableResourceInterface
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	// gone is set once this version of the resource is no longer served.
	gone atomic.Bool
}

// entry is what the cache keeps of an object.
type entry struct {
	metav1.ObjectMeta
	usage  corev1.ResourceList
	traits usage.Traits
}

func newSource(config Config, gvr schema.GroupVersionResource, changed func(namespace string)) (*source, error) {
	s := &source{resource: gvr, meter: config.Meter, client: config.Objects.Resource(gvr)}
	s.informer = dynamicinformer.NewFilteredDynamicInformer(config.Objects, gvr, metav1.NamespaceAll, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}, nil).Informer()
	if err := s.informer.SetTransform(func(obj any) (any, error) {
		if u, ok := obj.(*unstructured.Unstructured); ok {
			return s.measure(u), nil
		}
		return obj, nil
	}); err != nil {
		return nil, err
	}
	if err := s.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if apierrors.IsNotFound(err) {
			s.gone.Store(true)
			s.stop()
		} else if ctx.Err() == nil {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}); err != nil {
		return nil, err
	}
	report := func(obj any) {
		if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
			changed(name.Namespace)
		}
	}
	_, err := s.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    report,
		DeleteFunc: report,
		UpdateFunc: func(old, obj any) {
			if a, b := old.(*entry), obj.(*entry); a.traits != b.traits || !quota.Equals(a.usage, b.usage) {
				report(obj)
			}
		},
	})
	return s, err
}

func (s *source) measure(u *unstructured.Unstructured) *entry {
	cost, _ := s.meter.Measure(s.resource, u) // a malformed object still counts as one
	return &entry{
		ObjectMeta: metav1.ObjectMeta{Namespace: u.GetNamespace(), Name: u.GetName(), ResourceVersion: u.GetResourceVersion()},
		usage:      cost.Usage,
		traits:     cost.Traits,
	}
}

// tally adds up some keys of one quota.
type tally struct {
	keys    []corev1.ResourceName
	sources []*source
}

// cached counts from the caches, and reports whether they have all been filled.
func (t tally) cached(q *corev1.ResourceQuota) (corev1.ResourceList, bool) {
	total := t.zero()
	for _, s := range t.sources {
		entries, err := s.informer.GetIndexer().ByIndex(cache.NamespaceIndex, q.Namespace)
		if err != nil || !s.informer.HasSynced() {
			return nil, false
		}
		for _, e := range entries {
			e.(*entry).addTo(total, q)
		}
	}
	return total, true
}

// listed counts what the server holds now.
func (t tally) listed(ctx context.Context, q *corev1.ResourceQuota) (corev1.ResourceList, error) {
	total := t.zero()
	for _, s := range t.sources {
		list, err := s.client.Namespace(q.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			if apierrors.IsNotFound(err) {
				s.gone.Store(true)
			}
			return nil, fmt.Errorf("listing %s: %w", s.resource.GroupResource(), err)
		}
		for i := range list.Items {
			s.measure(&list.Items[i]).addTo(total, q)
		}
	}
	return total, nil
}

func (t tally) zero() corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, key := range t.keys {
		total[key] = resource.Quantity{Format: resource.DecimalSI}
	}
	return total
}

func (e *entry) addTo(total corev1.ResourceList, q *corev1.ResourceQuota) {
	if !e.traits.InScopes(q.Spec) {
		return
	}
	for key, sum := range total {
		if amount, ok := e.usage[key]; ok {
			sum.Add(amount.DeepCopy())
			total[key] = sum
		}
	}
}
