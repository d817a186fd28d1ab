package collector

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 30 * time.Second}
}

// follow keeps a resource's objects in the graph for as long as it is served.
//
// A watch is left to end with its storage, so that it brings the deletions that come just before that of a CRD.
func (c *Collector) follow(ctx context.Context, name schema.GroupResource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.followed.Has(name) {
		return
	}
	c.followed.Insert(name)
	go func() {
		_ = newBackoff().DelayWithReset(clock.RealClock{}, 2*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			r := c.keepFollowing(name)
			if r == nil {
				return true, nil
			}
			if err := c.watch(ctx, r); err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
				klog.FromContext(ctx).Error(err, "Cannot watch a resource, so its objects are not collected; retrying", "resource", name)
			}
			return false, nil
		})
	}()
}

// keepFollowing returns the resource as it is served at present, or gives it up.
func (c *Collector) keepFollowing(name schema.GroupResource) *resource {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.catalog.find(name)
	if r == nil {
		c.followed.Delete(name)
		c.graph.forget(name)
	}
	return r
}

func (c *Collector) watch(ctx context.Context, r *resource) error {
	client := c.client.Resource(r.GroupVersionResource)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			// Any request opens the storage of a custom resource, or its new storage if the definition has changed.
			if _, err := client.List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
				return nil, err
			}
			if s := c.config.Stores.find(r.GroupVersionResource); s != nil {
				return s.watch(ctx, options)
			}
			return nil, apierrors.NewNotFound(r.GroupResource(), "")
		},
	}
	options := cache.ReflectorOptions{Name: "garbage collector", TypeDescription: r.GroupResource().String(), Backoff: new(newBackoff())}
	return cache.NewReflectorWithOptions(source, nil, feed{c.graph, r}, options).ListAndWatchWithContext(ctx)
}

// feed passes a reflector's news to the graph. An informer would keep a second copy of every object.
type feed struct {
	graph    *graph
	resource *resource
}

var _ cache.TransformingStore = feed{}

func (f feed) object(obj any) *object { return newObject(f.resource, obj.(metav1.Object)) }
func (f feed) Add(obj any) error      { return f.Update(obj) }
func (feed) Resync() error            { return nil }

func (f feed) Update(obj any) error {
	f.graph.put(f.object(obj))
	return nil
}

func (f feed) Delete(obj any) error {
	f.graph.delete(f.object(obj))
	return nil
}

func (f feed) Replace(list []any, _ string) error {
	objects := make([]*object, len(list))
	for i, obj := range list {
		objects[i] = f.object(obj)
	}
	f.graph.replace(f.resource, objects)
	return nil
}

// Transformer lightens the objects that the reflector gathers for Replace.
func (feed) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) {
		m := meta.AsPartialObjectMetadata(obj.(metav1.Object))
		m.Labels, m.Annotations, m.ManagedFields = nil, nil, nil
		return m, nil
	}
}
