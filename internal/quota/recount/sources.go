package recount

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"
)

// sources runs a source for each resource that some quota limits.
type sources struct {
	Config
	start   func(schema.GroupVersionResource) (*source, error)
	running sync.WaitGroup

	mu     sync.Mutex
	active map[schema.GroupResource]*source
	users  map[schema.GroupResource]sets.Set[cache.ObjectName]
}

// newSources returns sources that last no longer than ctx, and report each namespace in which a cost changes.
func newSources(ctx context.Context, config Config, changed func(namespace string)) *sources {
	s := &sources{Config: config, active: map[schema.GroupResource]*source{}, users: map[schema.GroupResource]sets.Set[cache.ObjectName]{}}
	s.start = func(resource schema.GroupVersionResource) (*source, error) {
		src, err := newSource(config, resource, changed)
		if err != nil {
			return nil, err
		}
		ctx, stop := context.WithCancel(ctx)
		src.stop = stop
		s.running.Go(func() { src.informer.RunWithContext(ctx) })
		s.running.Go(func() { src.endOutages(ctx) })
		return src, nil
	}
	return s
}

// acquire returns what counts the given keys of a quota, and releases what the quota no longer needs.
// An error costs only the keys of the resource that it is about.
func (s *sources) acquire(user cache.ObjectName, keys []corev1.ResourceName) (tally, error) {
	needed := sets.New[schema.GroupResource]()
	for _, key := range keys {
		needed.Insert(s.Meter.Resources(key)...)
	}
	s.retain(user, needed)
	served, errs := map[schema.GroupResource]*source{}, map[schema.GroupResource]error{}
	find := s.finder()
	for resource := range needed {
		var err error
		if served[resource], err = s.get(resource, find); err != nil {
			errs[resource] = fmt.Errorf("finding %s: %w", resource, err)
		}
	}
	t := tally{}
	for _, key := range keys {
		resources := s.Meter.Resources(key)
		// What a standalone server does not serve does not exist. Behind a host it may be another server's.
		if len(resources) == 0 || slices.ContainsFunc(resources, func(r schema.GroupResource) bool {
			return errs[r] != nil || served[r] == nil && !s.Meter.Standalone
		}) {
			continue
		}
		t[key] = nil
		for _, resource := range resources {
			if src := served[resource]; src != nil && s.Meter.Charges(src.resource, key) {
				t[key] = append(t[key], src)
			}
		}
	}
	return t, errors.Join(slices.Collect(maps.Values(errs))...)
}

func (s *sources) release(user cache.ObjectName) { s.retain(user, nil) }

func (s *sources) retain(user cache.ObjectName, needed sets.Set[schema.GroupResource]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for resource := range needed {
		if s.users[resource] == nil {
			s.users[resource] = sets.New[cache.ObjectName]()
		}
		s.users[resource].Insert(user)
	}
	for resource, users := range s.users {
		if needed.Has(resource) || users.Delete(user).Len() > 0 {
			continue
		}
		if src := s.active[resource]; src != nil {
			src.stop()
		}
		delete(s.active, resource)
		delete(s.users, resource)
	}
}

// get returns the source of a resource, or nil if the server does not serve it.
func (s *sources) get(resource schema.GroupResource, find finder) (*source, error) {
	if src := s.current(resource); src != nil {
		return src, nil
	}
	served, err := find(resource)
	if served == "" {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active[resource] == nil {
		s.active[resource], err = s.start(resource.WithVersion(served))
	}
	return s.active[resource], err
}

func (s *sources) current(resource schema.GroupResource) *source {
	s.mu.Lock()
	defer s.mu.Unlock()
	if src := s.active[resource]; src != nil && src.gone.Load() {
		src.stop()
		delete(s.active, resource)
	}
	return s.active[resource]
}

// A finder returns the version in which to read a namespaced resource, or "" if there is none.
type finder func(schema.GroupResource) (string, error)

// finder returns one that asks discovery at most once. It prefers a version whose shape is known,
// and then the most stable.
func (s *sources) finder() finder {
	discover := sync.OnceValues(func() ([]*metav1.APIResourceList, error) {
		_, lists, err := s.Discovery.ServerGroupsAndResources()
		return lists, err
	})
	return func(resource schema.GroupResource) (string, error) {
		lists, err := discover()
		best, bestParts := "", -1
		for _, list := range lists {
			gv, parseErr := schema.ParseGroupVersion(list.GroupVersion)
			if parseErr != nil || gv.Group != resource.Group || !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool {
				return r.Name == resource.Resource && r.Namespaced && slices.Contains(r.Verbs, "list")
			}) {
				continue
			}
			parts := s.knownParts(resource.WithVersion(gv.Version))
			if parts > bestParts || parts == bestParts && version.CompareKubeAwareVersionStrings(gv.Version, best) > 0 {
				best, bestParts = gv.Version, parts
			}
		}
		if best != "" || !concerns(err, resource.Group) {
			return best, nil
		}
		return "", err
	}
}

// knownParts ranks how much of a version its shape describes. A pod spec is worth more than claims.
func (s *sources) knownParts(resource schema.GroupVersionResource) (rank int) {
	if s.Meter.Workloads.HasPod(resource) {
		rank += 2
	}
	if s.Meter.Workloads.HasClaims(resource) {
		rank++
	}
	return rank
}

// concerns reports whether a discovery error leaves a group's resources in doubt.
func concerns(err error, group string) bool {
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	for gv := range failed {
		if gv.Group == group {
			return true
		}
	}
	return err != nil && !partial
}
