package namespace

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
)

const confirmTimeout = 30 * time.Second

type fencedGetter struct {
	next  generic.RESTOptionsGetter
	fence *Fence
}

func (g fencedGetter) GetRESTOptions(of schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := g.next.GetRESTOptions(of, example)
	if err != nil {
		return options, err
	}
	decorate := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		raw, destroy, err := decorate(config, prefix, key, newObject, newList, attrs, triggers, indexers)
		if err != nil {
			return nil, nil, err
		}
		if of == namespacesResource {
			g.fence.stored, g.fence.prefix = raw, prefix
		}
		return &fenced{raw, g.fence, of, newObject}, destroy, nil
	}
	return options, nil
}

// fenced looks at a new object's namespace before the write, and again after it.
type fenced struct {
	storage.Interface
	fence     *Fence
	resource  schema.GroupResource
	newObject func() runtime.Object
}

func (s *fenced) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	if err := s.allow(ctx, object); err != nil {
		return err
	}
	if err := s.Interface.Create(ctx, key, object, out, ttl); err != nil {
		return err
	}
	return s.confirm(ctx, key, object)
}

func (s *fenced) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, tryUpdate storage.UpdateFunc, cached runtime.Object,
) error {
	var creates bool
	err := s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		object, ttl, err := tryUpdate(existing, response)
		if creates = response.ResourceVersion == 0; creates && err == nil {
			err = s.allow(ctx, object)
		}
		return object, ttl, err
	}, cached)
	if err != nil || !creates {
		return err
	}
	return s.confirm(ctx, key, out)
}

func (s *fenced) allow(ctx context.Context, object runtime.Object) error {
	obj, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	return s.fence.check(ctx, s.fence.cached, s.resource, obj)
}

// confirm takes back a new object whose namespace has begun to go, since storage has no write that depends on another key.
// If the namespace is still active, whichever replica empties it later will list the object.
func (s *fenced) confirm(ctx context.Context, key string, object runtime.Object) error {
	obj, err := meta.Accessor(object)
	if err != nil || obj.GetNamespace() == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), confirmTimeout)
	defer cancel()
	refusal := s.fence.check(ctx, s.fence.current, s.resource, obj)
	if refusal == nil || apierrors.IsServiceUnavailable(refusal) { // In an outage, the cache's word stands.
		return nil
	}
	err = s.Delete(ctx, key, s.newObject(), storage.NewUIDPreconditions(string(obj.GetUID())), rest.ValidateAllObjectFunc, nil, storage.DeleteOptions{})
	if err != nil && !storage.IsNotFound(err) && !storage.IsInvalidObj(err) {
		return fmt.Errorf("the object was stored while its namespace was being deleted, and cannot be removed: %w", err)
	}
	return refusal
}
