// Package hostapi watches resources of a host that may lack them or forbid them.
//
// An informer built on a [Resource] syncs as empty while the host does not serve the API,
// and fills when the API appears. While the host forbids it, [Resource.Refusal] says which
// permission is missing, so that its users can fail closed with a useful message.
package hostapi

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	// RetryInterval is the pause after a failed call. A reflector's own backoff grows to a minute,
	// and writes are refused for all of that time.
	RetryInterval = time.Second
	// DiscoveryInterval is how often discovery is asked for an absent API.
	DiscoveryInterval = 5 * time.Second
)

// Resource is a cache.ListerWatcher for one resource of the host.
type Resource struct {
	*cache.ListWatch

	resource  schema.GroupVersionResource
	versions  []version // the first that the host serves is read
	current   atomic.Pointer[version]
	discovery rest.Interface
	warn      *sync.Once // shared by resources that come and go together
	seen      atomic.Bool
	absent    atomic.Bool
	refused   atomic.Pointer[string] // the forbidden verb
	failure   atomic.Pointer[error]  // of the last call that failed
}

// NewResource returns a Resource of unstructured objects. Discovery is the REST client of a discovery client.
func NewResource(resource schema.GroupVersionResource, discovery rest.Interface, client dynamic.ResourceInterface) *Resource {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return newResource(resource, discovery, &unstructured.UnstructuredList{}, version{resource.Version, list, client.Watch})
}

// NewInformer returns an informer of the resource, whose objects have the type of object. It has the namespace index.
func (r *Resource) NewInformer(object runtime.Object, resync time.Duration) cache.SharedIndexInformer {
	return cache.NewSharedIndexInformer(r, object, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}

func newResource(resource schema.GroupVersionResource, discovery rest.Interface, emptyList runtime.Object, versions ...version) *Resource {
	r := &Resource{resource: resource, versions: versions, discovery: discovery, warn: &sync.Once{}}
	r.current.Store(&r.versions[0])
	r.ListWatch = &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
			err = r.retry(ctx, "list", func() (err error) {
				if list, err = r.list(ctx, options); r.absent.Load() {
					r.warn.Do(func() { WarnAbsent(resource) })
					r.refused.Store(nil)
					list = emptyList.DeepCopyObject()
				}
				return err
			})
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
			if r.absent.Load() {
				return nil, r.awaitAPI(ctx)
			}
			err = r.retry(ctx, "watch", func() (err error) {
				watcher, err = r.current.Load().watch(ctx, options)
				return err
			})
			return watcher, err
		},
	}
	return r
}

// list reads the first version that the host serves. If there is none, it returns nothing.
func (r *Resource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	for _, v := range r.versions {
		list, err := v.list(ctx, options)
		if err == nil {
			r.seen.Store(true)
		}
		if !IsAbsent(ctx, r.discovery, r.in(v), err, r.seen.Load()) {
			r.current.Store(&v)
			r.absent.Store(false)
			return list, err
		}
	}
	r.absent.Store(true)
	return nil, nil
}

func (r *Resource) in(v version) schema.GroupVersionResource {
	return r.resource.GroupResource().WithVersion(v.name)
}

// IsWatchListSemanticsUnSupported makes a reflector start with a list, which is where absence is found out.
func (*Resource) IsWatchListSemanticsUnSupported() bool { return true }

// Absent reports whether the last list found that the host does not serve the resource.
func (r *Resource) Absent() bool { return r.absent.Load() }

// Refusal returns an error that names the missing permission while the host forbids the resource, and otherwise nil.
func (r *Resource) Refusal() error {
	verb := r.refused.Load()
	if verb == nil {
		return nil
	}
	return Forbidden(*verb, r.resource)
}

// retry calls the host until it succeeds, or fails in a way that the reflector has to handle.
func (r *Resource) retry(ctx context.Context, verb string, call func() error) error {
	logged := false
	return wait.PollUntilContextCancel(ctx, RetryInterval, true, func(ctx context.Context) (bool, error) {
		err := call()
		switch {
		case err == nil:
			if refused := r.refused.Load(); refused != nil && (*refused == verb || verb == "watch") {
				r.refused.Store(nil)
			}
			return true, nil
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err),
			apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge),
			verb == "watch" && apierrors.IsNotFound(err):
			return false, err
		case apierrors.IsForbidden(err):
			r.refused.Store(&verb)
		}
		r.failure.Store(&err)
		if !logged && ctx.Err() == nil {
			logged = true
			klog.FromContext(ctx).Error(err, "Cannot read from the host; retrying", "verb", verb, "resource", r.resource.GroupResource())
		}
		return false, nil
	})
}

// awaitAPI returns, once the API is served, the error that makes a reflector list again.
func (r *Resource) awaitAPI(ctx context.Context) error {
	_ = wait.PollUntilContextCancel(ctx, DiscoveryInterval, false, func(ctx context.Context) (bool, error) {
		return slices.ContainsFunc(r.versions, func(v version) bool {
			served, _ := IsServed(ctx, r.discovery, r.in(v))
			return served
		}), nil
	})
	return apierrors.NewResourceExpired("the resource has to be listed again")
}
