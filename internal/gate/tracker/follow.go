package tracker

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

const pageSize = 10000

// follow lists the pending objects and then watches until ctx ends. It is no reflector because the two differ:
// a watch of only the pending objects would report a reveal as it does a deletion, and without the object.
func (r *resource) follow(ctx context.Context, b *Backend) {
	for failures := 0; ; failures++ {
		revision, err := r.list(ctx, b)
		for err == nil && ctx.Err() == nil {
			began := time.Now()
			revision, err = r.watch(ctx, b, revision)
			if time.Since(began) > time.Second {
				failures = 0
			} else if err == nil {
				pause(ctx, backoff(0))
			}
		}
		if ctx.Err() != nil {
			return
		}
		delay := backoff(failures)
		if apierrors.IsTooManyRequests(err) { // The watch cache is filling, and asking it costs nothing.
			delay = min(delay, 100*time.Millisecond)
		} else {
			klog.Background().V(min(failures, 2)).Info("Listing the pending objects again", "resource", r.name, "reason", err)
		}
		pause(ctx, delay)
	}
}

func pause(ctx context.Context, delay time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
}

func (r *resource) list(ctx context.Context, b *Backend) (string, error) {
	pending, err := labels.Parse(initialization.Label)
	utilruntime.Must(err)
	options := storage.ListOptions{ResourceVersion: "0", Recursive: true, Predicate: storage.SelectionPredicate{
		Label: pending, Field: fields.Everything(), GetAttrs: storage.DefaultClusterScopedAttr, Limit: pageSize,
	}}
	seen := map[types.UID]struct{}{}
	for {
		list := b.NewList()
		page, err := meta.ListAccessor(list)
		if err != nil {
			return "", err
		}
		if err := b.Storage.GetList(ctx, b.Prefix, options, list); err != nil {
			return "", err
		}
		if err := meta.EachListItem(list, func(object runtime.Object) error {
			obj, err := meta.Accessor(object)
			if err == nil {
				seen[obj.GetUID()] = struct{}{}
				r.observe(b, object, obj, false)
			}
			return err
		}); err != nil {
			return "", err
		}
		if page.GetContinue() != "" {
			options.ResourceVersion, options.Predicate.Continue = "", page.GetContinue()
			continue
		}

		revision, err := b.Storage.Versioner().ParseResourceVersion(page.GetResourceVersion())
		if err != nil {
			return "", err
		}
		for _, w := range r.relisted(revision, seen) {
			if err := w.recheck(ctx, b); err != nil {
				return "", err
			}
		}
		return page.GetResourceVersion(), nil
	}
}

// watch returns the revision to go on from, or an error if only a list can tell what happened.
func (r *resource) watch(ctx context.Context, b *Backend, revision string) (string, error) {
	everything := storage.Everything
	everything.AllowWatchBookmarks = true
	watcher, err := b.Storage.Watch(ctx, b.Prefix, storage.ListOptions{ResourceVersion: revision, Recursive: true, Predicate: everything})
	if err != nil {
		return "", err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() { // It ends with ctx.
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		obj, err := meta.Accessor(event.Object)
		if err != nil {
			return "", err
		}
		revision = obj.GetResourceVersion()
		if event.Type != watch.Bookmark {
			r.observe(b, event.Object, obj, event.Type == watch.Deleted)
		}
	}
	return revision, nil
}
