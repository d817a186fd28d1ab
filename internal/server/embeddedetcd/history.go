package embeddedetcd

import (
	"context"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/klog/v2"
)

// boundedHistory is the watcher that feeds a watch cache. Upstream's cache keeps 75 seconds of events, however
// large, and drops them only when it has to list again. So this ends the watch as a compaction would,
// if the cache still holds a run of events that replaced or deleted limit bytes.
type boundedHistory struct {
	clientv3.Watcher
	limit int64
	// holds reports whether the cache has all events after a revision.
	holds func(ctx context.Context, revision int64) bool
}

func (b *boundedHistory) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	in, out := b.Watcher.Watch(ctx, key, options...), make(chan clientv3.WatchResponse)
	go func() {
		defer close(out)
		var since, size int64
		for response := range in {
			if size >= b.limit && len(response.Events) > 0 {
				if b.holds(ctx, since) {
					klog.FromContext(ctx).Info("Refilling a watch cache to free the old versions that it holds", "prefix", key, "bytes", size)
					response = clientv3.WatchResponse{Header: response.Header, Canceled: true, CompactRevision: since}
				}
				size = 0
			}
			for _, event := range response.Events {
				if size == 0 {
					since = event.Kv.ModRevision - 1
				}
				size += int64(len(event.PrevKv.GetValue()))
			}
			select {
			case out <- response:
			case <-ctx.Done():
				return
			}
			if response.Canceled {
				return
			}
		}
	}()
	return out
}

// resumes reports whether a watch can start at a revision. There must have been an event since.
func resumes(ctx context.Context, cache *cacher.Cacher, prefix string, revision int64) bool {
	w, err := cache.Watch(ctx, prefix, storage.ListOptions{ResourceVersion: strconv.FormatInt(revision, 10), Predicate: storage.Everything, Recursive: true})
	if err != nil {
		return false
	}
	defer w.Stop()
	event, open := <-w.ResultChan()
	return open && event.Type != watch.Error
}
