package collector

import (
	"iter"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// graph is who owns whom, as last watched. It says what to look at, and is never the only ground for a deletion.
type graph struct {
	// suspect is told of a dependent that may have lost an owner, and finish of a namespace in which an owner may be ready to go.
	suspect func(types.UID)
	finish  func(namespace string)

	mu      sync.RWMutex
	objects map[types.UID]*object
	// dependents is by owner, whether or not that exists. Finishing has the objects with a finalizer of ours, by namespace.
	dependents index[types.UID]
	finishing  index[string]
	// deleted has the owners whose deletion was watched, for as long as they have dependents.
	deleted map[types.UID]*object
	// listed has the resources whose objects are all here.
	listed map[schema.GroupKind]*resource
}

type index[K comparable] map[K]sets.Set[types.UID]

func (x index[K]) add(key K, uid types.UID) {
	if x[key] == nil {
		x[key] = sets.New[types.UID]()
	}
	x[key].Insert(uid)
}

func (x index[K]) remove(key K, uid types.UID) {
	if x[key].Delete(uid).Len() == 0 {
		delete(x, key)
	}
}

func newGraph(suspect func(types.UID), finish func(namespace string)) *graph {
	return &graph{
		suspect: suspect, finish: finish,
		objects: map[types.UID]*object{}, dependents: index[types.UID]{}, finishing: index[string]{},
		deleted: map[types.UID]*object{}, listed: map[schema.GroupKind]*resource{},
	}
}

func (g *graph) put(o *object) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.set(o.uid, o)
}

// delete records a deletion that was watched.
func (g *graph) delete(o *object) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.set(o.uid, nil)
	if len(g.dependents[o.uid]) > 0 {
		g.deleted[o.uid] = o
		g.suspectDependents(o.uid)
	}
}

// replace takes a list of all objects of a resource.
func (g *graph) replace(r *resource, objects []*object) {
	g.mu.Lock()
	defer g.mu.Unlock()
	current := make(sets.Set[types.UID], len(objects))
	for _, o := range objects {
		current.Insert(o.uid)
		g.set(o.uid, o)
	}
	g.prune(r.GroupResource(), current)
	g.listed[r.groupKind()] = r
	for uid, o := range g.objects { // An owner of this kind may have gone unseen.
		if slices.ContainsFunc(o.owners, func(owner reference) bool {
			return owner.kind == r.groupKind() && !owner.refersTo(g.objects[owner.uid], o.namespace)
		}) {
			g.suspect(uid)
		}
	}
}

// forget drops a resource that is not served. Its objects may still be stored, so they do not count as deleted.
func (g *graph) forget(resource schema.GroupResource) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prune(resource, nil)
}

func (g *graph) prune(of schema.GroupResource, keep sets.Set[types.UID]) {
	maps.DeleteFunc(g.listed, func(_ schema.GroupKind, r *resource) bool { return r.GroupResource() == of })
	for uid, o := range g.objects {
		if o.resource.GroupResource() == of && !keep.Has(uid) {
			g.set(uid, nil)
		}
	}
}

// set stores an object, or removes it if o is nil, and reports whom that may concern.
func (g *graph) set(uid types.UID, o *object) {
	old := g.objects[uid]
	if o == nil {
		delete(g.objects, uid)
	} else {
		g.objects[uid] = o
	}
	if old != nil && o != nil && old.phase == o.phase && slices.Equal(old.owners, o.owners) {
		return
	}
	if old != nil {
		g.unlink(old)
	}
	if o != nil {
		g.link(o)
	}
	if old != nil {
		for _, r := range old.owners {
			if len(g.dependents[r.uid]) == 0 {
				delete(g.deleted, r.uid)
			}
		}
	}
}

func (g *graph) unlink(o *object) {
	g.finishing.remove(o.namespace, o.uid)
	for _, r := range o.owners {
		g.dependents.remove(r.uid, o.uid)
		if owner := g.objects[r.uid]; owner != nil && owner.phase == foreground {
			g.finish(owner.namespace)
		}
	}
}

func (g *graph) link(o *object) {
	for _, r := range o.owners {
		g.dependents.add(r.uid, o.uid)
	}
	if len(o.owners) > 0 {
		g.suspect(o.uid)
	}
	if o.phase.finalizer() != "" {
		g.finishing.add(o.namespace, o.uid)
		g.finish(o.namespace)
	}
	if o.phase == foreground {
		g.suspectDependents(o.uid)
	}
}

func (g *graph) suspectDependents(owner types.UID) {
	for uid := range g.dependents[owner] {
		g.suspect(uid)
	}
}

func (g *graph) get(uid types.UID) (o *object, hasDependents bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.objects[uid], len(g.dependents[uid]) > 0
}

// doubt returns where to read an owner that may not keep its dependent, and whether its deletion was watched.
// It returns nil for one that exists, and for one that cannot be looked up.
func (g *graph) doubt(dependent *object, r reference) (owner *object, deleted bool) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if owner := g.objects[r.uid]; r.refersTo(owner, dependent.namespace) && owner.phase != foreground {
		return nil, false
	}
	deleted = r.refersTo(g.deleted[r.uid], dependent.namespace)
	switch in := g.listed[r.kind]; {
	case in == nil && deleted:
		return g.deleted[r.uid], true
	case in == nil, in.namespaced && dependent.namespace == "", r.name == "", len(content.IsPathSegmentName(r.name)) > 0:
		return nil, false
	case in.namespaced:
		return &object{resource: in, namespace: dependent.namespace, name: r.name}, deleted
	default:
		return &object{resource: in, name: r.name}, deleted
	}
}

// unblocked returns the objects of a namespace that have a finalizer of ours, and no dependent that is known to block them.
func (g *graph) unblocked(namespace string) map[types.UID]*object {
	g.mu.RLock()
	defer g.mu.RUnlock()
	owners := map[types.UID]*object{}
	for uid := range g.finishing[namespace] {
		if owner := g.objects[uid]; owner.phase == orphaning || !isBlocked(owner, g.dependentsOf(uid), g.objects) {
			owners[uid] = owner
		}
	}
	return owners
}

func (g *graph) dependentsOf(owner types.UID) iter.Seq[*object] {
	return func(yield func(*object) bool) {
		for uid := range g.dependents[owner] {
			if !yield(g.objects[uid]) {
				return
			}
		}
	}
}

func (g *graph) isBlockedBy(owner *object, dependents []*object) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return isBlocked(owner, slices.Values(dependents), g.objects)
}
