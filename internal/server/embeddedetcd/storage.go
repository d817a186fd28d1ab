package embeddedetcd

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// Storage gives stores upstream's etcd storage and watch cache, over a client that calls this etcd directly.
// Upstream's factory can only dial, which costs about a tenth of a write.
type Storage struct {
	generic.RESTOptionsGetter
	server    *Server
	cached    func(schema.GroupResource) bool
	compactor etcd3.Compactor
	stop      func() error
}

// NewStorage replaces the decorators that next chooses. Close it after the stores are destroyed.
func (s *Server) NewStorage(next generic.RESTOptionsGetter, cached func(schema.GroupResource) bool, compactEvery time.Duration) (*Storage, error) {
	direct := &Storage{RESTOptionsGetter: next, server: s, cached: cached, stop: func() error { return nil }}
	if compactEvery == 0 {
		return direct, nil
	}
	client, err := s.newClient()
	if err != nil {
		return nil, err
	}
	compactor := etcd3.StartCompactorPerEndpoint(client.Client, compactEvery)
	direct.compactor, direct.stop = compactor, func() error {
		compactor.Stop()
		return client.Close()
	}
	return direct, nil
}

// Close stops compacting.
func (s *Storage) Close() error { return s.stop() }

// GetRESTOptions implements generic.RESTOptionsGetter.
func (s *Storage) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := s.RESTOptionsGetter.GetRESTOptions(resource, example)
	options.Decorator = s.decorate
	return options, err
}

func (s *Storage) decorate(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	client, err := s.server.newClient()
	if err != nil {
		return nil, nil, err
	}
	raw, destroy, err := s.open(client, config, prefix, newObject, newList)
	if err != nil || !s.cached(config.GroupResource) {
		return raw, destroy, err
	}
	var started atomic.Pointer[cacher.Cacher] // It begins to watch before its constructor returns.
	client.Watcher = &boundedHistory{client.Watcher, s.server.limits.WatchHistory, func(ctx context.Context, revision int64) bool {
		watchCache := started.Load()
		return watchCache != nil && resumes(ctx, watchCache, prefix, revision)
	}}
	watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
		Storage: raw, Versioner: raw.Versioner(), Codec: config.Codec, GroupResource: config.GroupResource, ResourcePrefix: prefix,
		EventsHistoryWindow: config.EventsHistoryWindow,
		KeyFunc:             key, NewFunc: newObject, NewListFunc: newList, GetAttrsFunc: attrs, IndexerFuncs: triggers, Indexers: indexers,
	})
	if err != nil {
		destroy()
		return nil, nil, err
	}
	started.Store(watchCache)
	both := cacher.NewCacheDelegator(watchCache, raw)
	return both, sync.OnceFunc(func() {
		both.Stop()
		watchCache.Stop()
		destroy()
	}), nil
}

// open returns a store that owns the client.
func (s *Storage) open(client *kubernetes.Client, config *storagebackend.ConfigForResource, prefix string, newObject, newList func() runtime.Object,
) (storage.Interface, factory.DestroyFunc, error) {
	client.KV = etcd3.NewETCDLatencyTracker(client.KV)

	versioner, transformer := storage.APIObjectVersioner{}, config.Transformer
	if transformer == nil {
		transformer = identity.NewEncryptCheckTransformer()
	}
	decoder := etcd3.NewDefaultDecoder(config.Codec, versioner)
	deletesCorrupt := feature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if deletesCorrupt {
		transformer, decoder = etcd3.WithCorruptObjErrorHandlingTransformer(transformer), etcd3.WithCorruptObjErrorHandlingDecoder(decoder)
	}
	store, err := etcd3.New(client, s.compactor, config.Codec, newObject, newList, config.Prefix, prefix, config.GroupResource,
		transformer, config.LeaseManagerConfig, decoder, versioner)
	if err != nil {
		_ = client.Close()
		return nil, nil, err
	}
	destroy := sync.OnceFunc(func() {
		store.Close()
		_ = client.Close()
	})
	if deletesCorrupt {
		return etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, config.GroupResource), destroy, nil
	}
	return store, destroy, nil
}
