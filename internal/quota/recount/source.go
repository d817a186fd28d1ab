package recount

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/internal/quota/usage"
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
	// outage is why the resource cannot be listed, if so. Whoever sets it sends the namespace to failedIn.
	outage   atomic.Pointer[error]
	failedIn chan string
	// slowest is how long the list took that ended the last outage, which may have been only a large namespace.
	slowest atomic.Int64
}

// entry is what the cache keeps of an object.
type entry struct {
	metav1.ObjectMeta
	usage  corev1.ResourceList
	traits usage.Traits
}

func newSource(config Config, gvr schema.GroupVersionResource, changed func(namespace string)) (*source, error) {
	s := &source{resource: gvr, meter: config.Meter, client: config.Objects.Resource(gvr), failedIn: make(chan string, 1)}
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

// cached returns a namespace's entries as last watched.
func (s *source) cached(namespace string) ([]*entry, error) {
	if !s.informer.HasSynced() {
		return nil, errors.New("the cache has not been filled")
	}
	items, err := s.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	entries := make([]*entry, len(items))
	for i, item := range items {
		entries[i] = item.(*entry)
	}
	return entries, err
}

// listed returns a namespace's entries as the server has them. After one failure it fails at once
// until the resource can be read again, so that a stalled resource holds no worker.
func (s *source) listed(ctx context.Context, namespace string) ([]*entry, error) {
	if err := s.outage.Load(); err != nil {
		return nil, *err
	}
	entries, err := s.list(ctx, namespace, max(listTimeout, 2*time.Duration(s.slowest.Load())))
	if err != nil && s.outage.CompareAndSwap(nil, &err) {
		s.failedIn <- namespace
	}
	return entries, err
}

// endOutages repeats each list that failed, with more patience, until it succeeds.
func (s *source) endOutages(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case namespace := <-s.failedIn:
			backoff := wait.Backoff{Duration: pause, Factor: 2, Steps: math.MaxInt, Cap: longestPause}
			_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
				start := time.Now()
				_, err := s.list(ctx, namespace, syncTimeout)
				if err == nil {
					s.slowest.Store(int64(time.Since(start)))
					s.outage.Store(nil)
				}
				return err == nil, nil
			})
		}
	}
}

func (s *source) list(ctx context.Context, namespace string, timeout time.Duration) ([]*entry, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list, err := s.client.Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		if apierrors.IsNotFound(err) {
			s.gone.Store(true)
		}
		return nil, fmt.Errorf("listing %s: %w", s.resource.GroupResource(), err)
	}
	entries := make([]*entry, len(list.Items))
	for i := range list.Items {
		entries[i] = s.measure(&list.Items[i])
	}
	return entries, nil
}
