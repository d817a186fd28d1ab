package adapter

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"
)

const (
	listTimeout = 2 * time.Second
	// absenceLifetime is how long a cache is trusted to be right that a namespace has no object.
	absenceLifetime = 30 * time.Second
	absencesKept    = 10000
)

// Absence confirms a cache's word that a namespace has no T. One apply often makes a namespace, its
// policy and a pod faster than the cache hears of them.
type Absence[T any] struct {
	list      func(ctx context.Context, namespace string) ([]T, error)
	confirmed *cache.LRUExpireCache
	lists     singleflight.Group
}

// NewAbsence returns an Absence that asks the server with list.
func NewAbsence[T any](list func(ctx context.Context, namespace string) ([]T, error)) *Absence[T] {
	return &Absence[T]{list: list, confirmed: cache.NewLRUExpireCache(absencesKept)}
}

// Missed returns the objects of a namespace in which the cache has none. They must not be changed.
// If the server cannot be asked, the cache's word stands.
func (a *Absence[T]) Missed(ctx context.Context, namespace string) []T {
	if _, confirmed := a.confirmed.Get(namespace); confirmed {
		return nil
	}
	missed, _, _ := a.lists.Do(namespace, func() (any, error) {
		// Other requests share the result, so it must not depend on this one's client staying.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout)
		defer cancel()
		items, err := a.list(ctx, namespace)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Cannot list a namespace's policies; relying on the synced cache", "namespace", namespace)
		}
		if len(items) == 0 {
			a.confirmed.Add(namespace, nil, absenceLifetime)
		}
		return items, nil
	})
	return missed.([]T)
}

// Doubt makes the next call of Missed ask the server, because the namespace is about to get a T.
func (a *Absence[T]) Doubt(namespace string) { a.confirmed.Remove(namespace) }
