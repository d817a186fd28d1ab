package adapter

import (
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Digest holds, for each namespace, what a plugin derives from an informer's objects there, so
// that sorting and parsing are paid for once for each change and not for each request.
type Digest[D any] struct {
	derive func(namespace string) (D, bool)

	lock    sync.RWMutex
	derived map[string]D
}

// NewDigest returns a Digest of an informer that has the namespace index. Derive gets one
// namespace's objects in name order, and must not change them.
func NewDigest[T metav1.Object, D any](informer cache.SharedIndexInformer, derive func([]T) D) (*Digest[D], error) {
	d := &Digest[D]{derived: map[string]D{}}
	d.derive = func(namespace string) (derived D, found bool) {
		items, _ := informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // fails only without the index
		if len(items) == 0 {
			return derived, false
		}
		objects := make([]T, len(items))
		for i, item := range items {
			objects[i] = item.(T)
		}
		slices.SortFunc(objects, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
		return derive(objects), true
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    d.forget,
		UpdateFunc: func(_, obj any) { d.forget(obj) },
		DeleteFunc: d.forget,
	})
	return d, err
}

// Get returns the digest of a namespace, and whether it has any objects.
// Cluster-scoped objects are in the namespace "".
func (d *Digest[D]) Get(namespace string) (D, bool) {
	d.lock.RLock()
	derived, found := d.derived[namespace]
	d.lock.RUnlock()
	if found {
		return derived, true
	}
	// Under the lock, so that a change made meanwhile is forgotten after this is stored.
	d.lock.Lock()
	defer d.lock.Unlock()
	if derived, found = d.derive(namespace); found {
		d.derived[namespace] = derived
	}
	return derived, found
}

func (d *Digest[D]) forget(obj any) {
	if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
		d.lock.Lock()
		defer d.lock.Unlock()
		delete(d.derived, name.Namespace)
	}
}
