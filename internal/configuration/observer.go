package configuration

import (
	"maps"
	"net/http"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	"github.com/vestibule/vestibule/initialization"
)

// maxWatches bounds what is remembered, since a client can watch for any name.
const maxWatches = 10000

// observer learns which resources its server stores, and which steps have been watched for.
type observer struct {
	changed chan struct{}
	watches *lru.Cache // of watched

	mu        sync.Mutex
	resources map[schema.GroupResource]storedResource
	groups    sets.Set[string] // of every resource that was ever stored
}

type storedResource struct {
	namespaced bool
	storages   int // A custom resource has one for each version.
}

type watched struct {
	resource schema.GroupResource
	step     string // or the wildcard
}

func newObserver() *observer {
	return &observer{
		changed: make(chan struct{}, 1), watches: lru.New(maxWatches),
		resources: map[schema.GroupResource]storedResource{}, groups: sets.New[string](),
	}
}

func (o *observer) notify() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

func (o *observer) view() view {
	o.mu.Lock()
	defer o.mu.Unlock()
	return view{resources: maps.Clone(o.resources), groups: o.groups.Clone(), watched: func(resource schema.GroupResource, step string) bool {
		_, byName := o.watches.Get(watched{resource, step})
		_, withAll := o.watches.Get(watched{resource, wildcard})
		return byName || withAll
	}}
}

// countStorage notes that a storage was opened (1) or destroyed (-1).
func (o *observer) countStorage(resource schema.GroupResource, namespaced bool, change int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.groups.Insert(resource.Group)
	r := o.resources[resource]
	if change > 0 {
		r.namespaced = namespaced
	}
	if r.storages += change; r.storages > 0 {
		o.resources[resource] = r
	} else {
		delete(o.resources, resource)
	}
	o.notify()
}

// watchesOf wraps the handler inside the chain, so that only an authorized watch counts.
func (o *observer) watchesOf(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if info, ok := apirequest.RequestInfoFrom(req.Context()); ok && info.Verb == "watch" && info.Name == "" {
			for _, step := range stepsWatchedBy(req) {
				o.watches.Add(watched{schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, step}, nil)
				o.notify()
			}
		}
		api.ServeHTTP(w, req)
	})
}

// stepsWatchedBy returns the steps that a watch selects by name, or the wildcard for one that opts in to all objects.
// A watch for any pending object has none: that is how clean-ups and people look on. Nor has the server's own of all objects, such as quota's.
func stepsWatchedBy(req *http.Request) []string {
	query := req.URL.Query()
	requirements, _ := labels.ParseToRequirements(query.Get("labelSelector")) // The handler reports a bad one.
	all, _ := strconv.ParseBool(query.Get(initialization.IncludeUninitialized))
	for _, r := range requirements {
		if r.Key() != initialization.Label {
			continue
		}
		if op := r.Operator(); op == selection.Equals || op == selection.DoubleEquals || op == selection.In {
			return r.ValuesUnsorted()
		}
		all = false
	}
	if watcher, _ := apirequest.UserFrom(req.Context()); all && (watcher == nil || watcher.GetName() != user.APIServerUser) {
		return []string{wildcard}
	}
	return nil
}

// observedStorage tells an observer of each storage, for as long as it is open.
type observedStorage struct {
	next generic.RESTOptionsGetter
	seen *observer
}

func (s observedStorage) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := s.next.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	decorate := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, trigger storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		opened, destroy, err := decorate(config, prefix, key, newObject, newList, attrs, trigger, indexers)
		if err != nil {
			return nil, nil, err
		}
		namespaced := needsNamespace(key, newObject())
		s.seen.countStorage(resource, namespaced, 1)
		return opened, sync.OnceFunc(func() {
			s.seen.countStorage(resource, namespaced, -1)
			destroy()
		}), nil
	}
	return options, nil
}

// needsNamespace reports whether a name is not enough to make an object's key.
func needsNamespace(key func(runtime.Object) (string, error), object runtime.Object) bool {
	if obj, err := meta.Accessor(object); err == nil {
		obj.SetName("name")
	}
	_, err := key(object)
	return err != nil
}
