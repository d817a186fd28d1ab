package kubectl

import (
	"cmp"
	"context"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/vestibule/vestibule/internal/outage"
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
	known := map[types.UID]*metav1.PartialObjectMetadata{}
	for _, obj := range l.list.Items {
		known[obj.UID] = &obj
	}
	observe := func(obj *metav1.PartialObjectMetadata, left bool) {
		if previous := known[obj.UID]; !left && previous != nil && previous.ResourceVersion == obj.ResourceVersion {
			return
		}
		if known[obj.UID] = obj; left {
			delete(known, obj.UID)
		}
		report(change{summarize(l.resource, obj), left})
	}
	for {
		if err := c.watch(ctx, l, observe); !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			return err
		}
		if l = c.listThroughOutages(ctx, l.resource, l.options); l.err != nil {
			return l.err
		}
		missing := maps.Clone(known)
		for _, obj := range l.list.Items {
			delete(missing, obj.UID)
		}
		for _, obj := range missing {
			observe(obj, true)
		}
		for _, obj := range l.list.Items {
			observe(&obj, false)
		}
	}
}

// listThroughOutages retries as a watch does.
func (c *cluster) listThroughOutages(ctx context.Context, r resource, options metav1.ListOptions) (l listing) {
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		l = c.list(ctx, r, options)
		return !outage.Is(l.err), nil
	})
	l.err = cmp.Or(err, l.err)
	return l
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
