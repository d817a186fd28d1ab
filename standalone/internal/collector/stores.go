package collector

import (
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// Stores notes the storage that a server opens, so that the collector can watch that.
// A watch through the API would make every write cost up to a tenth more.
type Stores struct {
	generic.RESTOptionsGetter
	// open maps a resource to its newest *store. Only a custom resource has a version there.
	open sync.Map
}

type store struct {
	storage.Interface
	prefix string
}

// GetRESTOptions implements generic.RESTOptionsGetter.
func (s *Stores) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := s.RESTOptionsGetter.GetRESTOptions(resource, example)
	decorate := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		raw, destroy, err := decorate(config, prefix, key, newObject, newList, attrs, triggers, indexers)
		if err != nil {
			return nil, nil, err
		}
		name, opened := resource.WithVersion(""), &store{raw, prefix}
		if custom, ok := newObject().(runtime.Unstructured); ok {
			name.Version = custom.GetObjectKind().GroupVersionKind().Version
		}
		s.open.Store(name, opened)
		return raw, func() {
			s.open.CompareAndDelete(name, opened)
			destroy()
		}, nil
	}
	return options, err
}

func (s *Stores) resources() (names []schema.GroupResource) {
	for name := range s.open.Range {
		names = append(names, name.(schema.GroupVersionResource).GroupResource())
	}
	return names
}

// find returns nil if the resource's storage is not open.
func (s *Stores) find(resource schema.GroupVersionResource) *store {
	for _, name := range []schema.GroupVersionResource{resource, resource.GroupResource().WithVersion("")} {
		if opened, ok := s.open.Load(name); ok {
			return opened.(*store)
		}
	}
	return nil
}

// watch has pending objects too. Its objects may be the watch cache's own.
func (s *store) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	if options.SendInitialEvents != nil && !feature.DefaultFeatureGate.Enabled(features.WatchList) {
		return nil, errors.New("the feature WatchList is off") // Storage would never say that the list has ended. After an error the reflector lists.
	}
	everything := storage.Everything
	everything.AllowWatchBookmarks = options.AllowWatchBookmarks
	return s.Watch(ctx, s.prefix, storage.ListOptions{ResourceVersion: options.ResourceVersion, SendInitialEvents: options.SendInitialEvents, Predicate: everything, Recursive: true})
}
