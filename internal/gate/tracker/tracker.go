// Package tracker knows every pending object and staged change. It follows each stored resource with one watch,
// wakes the requests that are held for an object, and queues an object when one of its chores is due.
package tracker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

// A Backend is one store's unfiltered storage. A custom resource has one for
// each version, and they are replaced when its definition changes.
type Backend struct {
	Resource schema.GroupResource
	Storage  storage.Interface
	Detour   *Detour
	// Codec translates between the backend's objects and the stored form, which a resource's backends share.
	// Plain is the same, but its errors do not call for the detour.
	Codec, Plain runtime.Codec
	Prefix       string
	Key          func(runtime.Object) (string, error)
	New          func() runtime.Object
	NewList      func() runtime.Object

	custom, converts bool
	kindOnce         sync.Once
	kind             schema.GroupVersionKind
	fields           sync.Map // of Has
}

// A Ref names one object, and not a later one of the same name.
type Ref struct {
	Resource schema.GroupResource
	Key      string
	UID      types.UID
}

// A Tenant is the objects of one resource that one user created in one namespace.
// Whatever stalls a chore of one of them is likely to stall the others'.
type Tenant struct {
	Resource           schema.GroupResource
	Namespace, Creator string
}

// Tracker follows the resources whose backends are added to it.
type Tracker struct {
	// Due yields the objects that have a chore due.
	Due workqueue.TypedInterface[Ref]

	Clock clock.WithDelayedExecution
	// Observed hears of each form of an object that waits or has just stopped waiting, and Decided of each decision that is stored.
	// They are set before a backend is added.
	Observed func(Ref, []rules.Turn)
	Decided  func(ctx context.Context, b *Backend, obj metav1.Object, before rules.Object, decision rules.Decision)
	// Pending, if set, hears of each form of a pending object, and of its end. The resource's lock may be held.
	Pending func(resource schema.GroupResource, uid types.UID, obj metav1.Object, revealed bool)
	// Places bounds the held requests.
	Places *Places
	// retries maps the UID of an object to the digest of its create.
	retries *cache.Expiring

	mu sync.Mutex
	// resources is replaced and never changed, since every create reads it.
	resources atomic.Pointer[map[schema.GroupResource]*resource]
	onClose   func(schema.GroupResource)
}

// New returns a tracker that holds at most maxHeld creates.
func New(maxHeld int, clock clock.WithDelayedExecution) *Tracker {
	t := &Tracker{Due: workqueue.NewTyped[Ref](), Clock: clock, retries: cache.NewExpiringWithClock(clock), Places: NewPlaces(maxHeld)}
	t.Observed = func(Ref, []rules.Turn) {}
	t.Decided = func(context.Context, *Backend, metav1.Object, rules.Object, rules.Decision) {}
	t.resources.Store(&map[schema.GroupResource]*resource{})
	return t
}

// OnClose has f called whenever a resource loses its last backend.
func (t *Tracker) OnClose(f func(schema.GroupResource)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.onClose = f
}

// Add follows the backend's resource. Call remove before the backend is destroyed.
func (t *Tracker) Add(b *Backend) (remove func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, b.custom = b.New().(runtime.Unstructured)
	b.converts = converts(b)
	r := t.resource(b.Resource)
	if r == nil {
		r = &resource{name: b.Resource, tracker: t, entries: map[types.UID]*entry{}, waiters: map[types.UID]*Waiter{}, followers: map[types.UID][]*Follower{}}
		r.all.Store(new([]*Backend))
		resources := maps.Clone(*t.resources.Load())
		resources[b.Resource] = r
		t.resources.Store(&resources)
	}
	r.backends = append(r.backends, b)
	r.all.Store(new(slices.Clone(r.backends)))
	r.choose()
	return sync.OnceFunc(func() { t.remove(r, b) })
}

func (t *Tracker) remove(r *resource, b *Backend) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.backends = slices.DeleteFunc(r.backends, func(other *Backend) bool { return other == b })
	r.all.Store(new(slices.Clone(r.backends)))
	if len(r.backends) > 0 {
		r.choose()
		return
	}
	r.stop()
	r.active.Store(nil)
	r.forgetAll()
	if t.onClose != nil {
		t.onClose(r.name)
	}
}

// choose follows the resource through the newest backend that does not convert, or else through the oldest.
func (r *resource) choose() {
	best := r.backends[0]
	for _, b := range r.backends {
		if !b.converts {
			best = b
		}
	}
	if active := r.active.Load(); active != best {
		if active != nil {
			r.stop()
		}
		r.start(best)
	}
}

func (r *resource) start(b *Backend) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	r.active.Store(b)
	r.stop = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		r.follow(ctx, b)
	}()
}

func (t *Tracker) resource(name schema.GroupResource) *resource { return (*t.resources.Load())[name] }

// Backend returns the backend through which a resource is followed, or nil if the resource has no open storage.
func (t *Tracker) Backend(name schema.GroupResource) *Backend {
	if r := t.resource(name); r != nil {
		return r.active.Load()
	}
	return nil
}

// TenantOf returns the object's tenant, which has only a resource if the object is not pending.
func (t *Tracker) TenantOf(ref Ref) Tenant {
	r := t.resource(ref.Resource)
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[ref.UID]; e != nil {
		return e.tenant.Value()
	}
	return Tenant{Resource: ref.Resource}
}

// Retry queues the object again after a delay that grows until the object changes.
func (t *Tracker) Retry(ref Ref) {
	r := t.resource(ref.Resource)
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[ref.UID]; e != nil {
		e.timer.Reset(backoff(e.retries))
		e.retries++
	}
}

// Postpone queues the object again at the given time, unless it changes first.
func (t *Tracker) Postpone(ref Ref, resourceVersion string, until time.Time) {
	r := t.resource(ref.Resource)
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[ref.UID]; e != nil && e.resourceVersion == resourceVersion {
		e.timer.Reset(until.Sub(t.Clock.Now()))
	}
}

func backoff(retries int) time.Duration {
	return min(20*time.Millisecond<<min(retries, 10), 5*time.Second)
}

// Waiting describes a pending object or a staged change.
type Waiting struct {
	Resource schema.GroupResource
	Pending  bool
	// Head is the initializer whose turn it is. It is empty if the state is unreadable.
	Head string
	// Labels is [rules.Marks.Waits].
	Labels string
	Since  time.Time
}

// Visit calls f for everything that waits.
func (t *Tracker) Visit(f func(Waiting)) {
	for name, r := range *t.resources.Load() {
		r.mu.Lock()
		for _, e := range r.entries {
			f(Waiting{name, e.pending, e.head.Value(), e.waits.Value(), time.Unix(e.since, 0)})
		}
		r.mu.Unlock()
	}
}

// Held returns how many requests are held.
func (t *Tracker) Held() int { return t.Places.Taken() }
