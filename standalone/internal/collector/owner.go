package collector

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

// finish removes our finalizer from each object of a namespace that is done with its dependents.
//
// It searches for those first, once for all the owners. Each resource has a watch of its own, so the graph
// may know of a deletion and not yet of a dependent made before it, which would be deleted in place of being orphaned.
func (c *Collector) finish(ctx context.Context, namespace string) error {
	owners := c.graph.unblocked(namespace)
	if len(owners) == 0 {
		return nil
	}
	found, searchErr := c.search(ctx, namespace, func(o *object) bool {
		return slices.ContainsFunc(o.owners, func(r reference) bool { return owners[r.uid] != nil })
	})
	dependents := map[types.UID][]*object{}
	for _, o := range found {
		for _, r := range o.owners {
			dependents[r.uid] = append(dependents[r.uid], o)
		}
	}
	return inParallel(slices.Collect(maps.Values(owners)), func(owner *object) error {
		var err error
		switch {
		case owner.phase == orphaning:
			// An owner in the foreground need not wait for a resource that cannot be read: what it misses there is deleted later.
			if err = searchErr; err == nil {
				err = inParallel(dependents[owner.uid], func(o *object) error { return c.orphan(ctx, o, owner.uid) })
			}
		case c.graph.isBlockedBy(owner, dependents[owner.uid]):
			c.owners.Queue.AddAfter(namespace, time.Second) // The dependent may go before any watch shows it.
			return nil
		}
		if err == nil {
			err = c.release(ctx, owner)
		}
		if err != nil {
			return fmt.Errorf("%s keeps its finalizer %q: %w", owner, owner.phase.finalizer(), err)
		}
		return nil
	})
}

func (c *Collector) orphan(ctx context.Context, dependent *object, owner types.UID) error {
	err := c.edit(ctx, dependent, func(live *metav1.PartialObjectMetadata) {
		live.OwnerReferences = slices.DeleteFunc(live.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner })
	})
	if err != nil {
		return fmt.Errorf("orphaning %s: %w", dependent, err)
	}
	return nil
}

func (c *Collector) release(ctx context.Context, owner *object) error {
	return c.edit(ctx, owner, func(live *metav1.PartialObjectMetadata) {
		live.Finalizers = slices.DeleteFunc(live.Finalizers, func(f string) bool { return f == owner.phase.finalizer() })
	})
}

// edit has remove take owners or finalizers from the stored object.
func (c *Collector) edit(ctx context.Context, o *object, remove func(*metav1.PartialObjectMetadata)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.read(ctx, o)
		if err != nil || live == nil {
			return err
		}
		before := len(live.OwnerReferences) + len(live.Finalizers)
		if remove(live); len(live.OwnerReferences)+len(live.Finalizers) == before {
			return nil
		}
		return c.update(ctx, o, live)
	})
}
