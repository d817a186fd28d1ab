package kubectl

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// change is a new state of an object or, if it left the selection, its last.
type change struct {
	summary
	left bool
}

// follow reports every change after a listing, until ctx ends or the server
// refuses. An informer would retry a 403 for ever, and make a list of its own,
// after which the reason for a failure may be gone.
func (c *cluster) follow(ctx context.Context, l listing, report func(change)) error {
	f := follower{resource: l.resource, known: map[types.UID]*metav1.PartialObjectMetadata{}, report: report}
	for i := range l.list.Items {
		f.known[l.list.Items[i].UID] = &l.list.Items[i]
	}
	for {
		if err := c.watch(ctx, l, f.observe); !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return err
		}
		if l = c.listPatiently(ctx, l.resource, l.options); l.err != nil {
			return l.err
		}
		f.replace(l.list.Items)
	}
}

// listPatiently outlasts an outage, as a watch does.
func (c *cluster) listPatiently(ctx context.Context, r resource, options metav1.ListOptions) listing {
	for {
		if l := c.list(ctx, r, options); !isOutage(l.err) || ctx.Err() != nil {
			return l
		}
		pause(ctx, time.Second)
	}
}

func (c *cluster) watch(ctx context.Context, l listing, observe func(obj *metav1.PartialObjectMetadata, left bool)) error {
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, l.list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = l.options.LabelSelector, l.options.FieldSelector
			return l.in(c.reader).Watch(ctx, options)
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		obj, ok := event.Object.(*metav1.PartialObjectMetadata)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		observe(obj, event.Type == watch.Deleted)
	}
	return ctx.Err()
}

// follower turns events and fresh lists into changes.
type follower struct {
	resource resource
	known    map[types.UID]*metav1.PartialObjectMetadata
	report   func(change)
}

func (f follower) observe(obj *metav1.PartialObjectMetadata, left bool) {
	if previous := f.known[obj.UID]; !left && previous != nil && previous.ResourceVersion == obj.ResourceVersion {
		return
	}
	f.known[obj.UID] = obj
	if left {
		delete(f.known, obj.UID)
	}
	f.report(change{summarize(f.resource, obj), left})
}

func (f follower) replace(items []metav1.PartialObjectMetadata) {
	present := map[types.UID]bool{}
	for i := range items {
		present[items[i].UID] = true
	}
	for uid, obj := range f.known {
		if !present[uid] {
			f.observe(obj, true)
		}
	}
	for i := range items {
		f.observe(&items[i], false)
	}
}
