package tracker

import (
	"context"
	"errors"
	"sync"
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
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

const (
	pageSize = 10000
	// detourLength is how long a detour is taken before the backend's own storage is tried again.
	detourLength = time.Minute
)

// follow lists the pending objects and then watches until ctx ends. It is no reflector because the two differ:
// a watch of only the pending objects would report a reveal as it does a deletion, and without the object.
func (r *resource) follow(ctx context.Context, b *Backend) {
	rewrite := sync.OnceFunc(func() {
		if !b.converts {
			go r.keepCurrent(ctx, b)
		}
	})
	// unreadable is set from a failed read until the backend's own storage lists again.
	var unreadable bool
	for failures := 0; ; failures++ {
		var err error
		began := time.Now()
		if b.Detour.needed.lower() {
			unreadable = true
		} else {
			var revision string
			if revision, err = r.list(ctx, b, b.Storage); err == nil {
				unreadable = false
				rewrite()
				watching, cancel := b.Detour.untilNeeded(ctx)
				err = r.keepWatching(watching, b, b.Storage, revision)
				cancel()
			}
		}
		if unreadable && ctx.Err() == nil {
			klog.Background().Info("An object cannot be read, so the pending ones are followed without the watch cache", "resource", r.name)
			err = r.takeDetour(ctx, b, rewrite)
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > time.Second {
			failures = 0
		}
		delay := backoff(failures)
		if apierrors.IsTooManyRequests(err) { // The watch cache is filling, and asking it costs nothing.
			delay = min(delay, 100*time.Millisecond)
		} else if err != nil {
			klog.Background().V(min(failures, 2)).Info("Listing the pending objects again", "resource", r.name, "reason", plaintext.Line(err.Error()))
		}
		pause(ctx, delay)
	}
}

// takeDetour follows the readable objects for a while. It calls listed when it has them all.
func (r *resource) takeDetour(ctx context.Context, b *Backend, listed func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source, err := b.Detour.open(ctx, b)
	if err != nil {
		return err
	}
	revision, err := r.list(ctx, b, source)
	if revision == "" { // A held create's object may be the unreadable one.
		return err
	}
	listed()
	defer time.AfterFunc(detourLength, cancel).Stop()
	return r.keepWatching(ctx, b, source, revision)
}

// keepWatching returns nil when ctx ends, or an error if only a list can tell what happened.
func (r *resource) keepWatching(ctx context.Context, b *Backend, source storage.Interface, revision string) (err error) {
	for ctx.Err() == nil {
		began := time.Now()
		if revision, err = r.watch(ctx, b, source, revision); err != nil && ctx.Err() == nil {
			return err
		}
		if time.Since(began) < time.Second {
			pause(ctx, backoff(0))
		}
	}
	return nil
}

func pause(ctx context.Context, delay time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
}

// list returns the revision to watch from. It does so even with an error, if that is only about a held create's object.
func (r *resource) list(ctx context.Context, b *Backend, source storage.Interface) (string, error) {
	pending, err := labels.Parse(initialization.Label)
	utilruntime.Must(err)
	options := storage.ListOptions{ResourceVersion: "0", Recursive: true, Predicate: storage.SelectionPredicate{
		Label: orStaged{pending}, Field: fields.Everything(), GetAttrs: storage.DefaultClusterScopedAttr, Limit: pageSize,
	}}
	seen := map[types.UID]struct{}{}
	for {
		list := b.NewList()
		page, err := meta.ListAccessor(list)
		if err != nil {
			return "", err
		}
		if err := source.GetList(ctx, b.Prefix, options, list); err != nil {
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
			err = errors.Join(err, w.recheck(ctx, b))
		}
		for _, f := range r.allFollowers() {
			err = errors.Join(err, f.recheck(ctx, b))
		}
		return page.GetResourceVersion(), err
	}
}

// orStaged also selects the objects that have a staged change, so that one list at one revision has both kinds.
type orStaged struct{ labels.Selector }

func (s orStaged) Matches(l labels.Labels) bool {
	return s.Selector.Matches(l) || l.Has(initialization.Staged)
}

// watch returns the revision to go on from, or an error if only a list can tell what happened.
func (r *resource) watch(ctx context.Context, b *Backend, source storage.Interface, revision string) (string, error) {
	everything := storage.Everything
	everything.AllowWatchBookmarks = true
	watcher, err := source.Watch(ctx, b.Prefix, storage.ListOptions{ResourceVersion: revision, Recursive: true, Predicate: everything})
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
