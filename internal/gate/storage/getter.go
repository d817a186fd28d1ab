// Package storage wraps a server's storage. It hides pending objects from reads, carries out the decision that admission
// got for a write, stages an update that needs checks, refuses any other change of an object's marks, and registers the waiter of a create that is held.
package storage

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/push"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// Getter gives every store a filtered storage.
type Getter struct {
	Next    generic.RESTOptionsGetter
	Tracker *tracker.Tracker
	Access  *inflight.Access
	Checks  *guarded.Finder
	Pusher  *push.Pusher
	// GetStatus is the code that answers a GET of a pending object.
	GetStatus int
	// Written, for the resources that it has, hears of each write that ordinary watchers will see.
	Written map[schema.GroupResource]func(revision uint64)
}

// GetRESTOptions returns Next's options with a decorator that filters.
func (g *Getter) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := g.Next.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	readable := *options.StorageConfig
	readable.Codec = storedCodec{readable.Codec}
	options.StorageConfig = &readable

	decorate, stored := options.Decorator, readable.Codec
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, trigger storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		if _, custom := newObject().(runtime.Unstructured); custom {
			own := *config
			own.Codec = markKeeper{config.Codec, stored}
			config = &own
		}
		plain := config.Codec
		detour, config := tracker.NewDetour(*config)
		raw, destroy, err := decorate(config, prefix, key, newObject, newList, attrs, trigger, indexers)
		if err != nil {
			return nil, nil, err
		}
		backend := &tracker.Backend{Resource: resource, Storage: raw, Detour: detour, Codec: config.Codec, Plain: plain, Prefix: prefix, Key: key, New: newObject, NewList: newList}
		untrack := g.Tracker.Add(backend)
		return &filtered{Interface: shallow{raw}, gate: g, backend: backend, written: g.Written[resource]}, func() {
			g.Pusher.AwaitRelease()
			untrack()
			destroy()
		}, nil
	}
	return options, nil
}

// filtered is one store's storage.
type filtered struct {
	storage.Interface
	gate    *Getter
	backend *tracker.Backend
	written func(revision uint64)
}
