package tracker

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// resource holds the pending objects and staged changes of one resource, and the requests held for them.
type resource struct {
	name    schema.GroupResource
	tracker *Tracker
	active  atomic.Pointer[Backend]
	// all is a copy of backends.
	all atomic.Pointer[[]*Backend]

	// The tracker's lock guards these.
	backends []*Backend
	stop     func()

	mu        sync.Mutex
	entries   map[types.UID]*entry
	waiters   map[types.UID]*Waiter
	followers map[types.UID][]*Follower
	// listed is the revision of the last list. The watch reports nothing up to it.
	listed uint64
}

// entry is the little that is kept of an object that waits.
type entry struct {
	key             string
	tenant          unique.Handle[Tenant]
	pending         bool
	head, waits     unique.Handle[string]
	since           int64
	resourceVersion string
	timer           clock.Timer
	retries         int
	request         string
	retryAt         time.Time
}

// observe takes in an object as a list or the watch has it. For a deleted one, that is its last form.
func (r *resource) observe(b *Backend, object runtime.Object, obj metav1.Object, deleted bool) {
	o, uid := rules.Read(obj), obj.GetUID()
	waits := !deleted && (o.Pending() || o.Marks.Waits != "")
	r.mu.Lock()
	e, w, followers := r.entries[uid], r.waiters[uid], r.followers[uid]
	if e != nil && e.pending && !o.Pending() && !deleted {
		r.tracker.revealed(Ref{r.name, e.key, uid}, e)
	}
	if o.Pending() && !deleted {
		r.tell(uid, obj, false)
	} else if e != nil && e.pending {
		r.tell(uid, nil, !deleted)
	}
	if e != nil && !waits {
		e.timer.Stop()
		delete(r.entries, uid)
	}
	r.mu.Unlock()

	if waits {
		if err := o.Unreadable; err != nil {
			klog.Background().Error(nil, "An object's state is unreadable, so this replica leaves it as it is",
				"resource", r.name, "object", plaintext.Line(klog.KObj(obj).String()), "reason", plaintext.Line(err.Error()))
		}
		if e = r.track(b, object, obj, o); e != nil {
			r.tracker.Observed(Ref{r.name, e.key, uid}, o.Turns())
		}
	} else if e != nil {
		r.tracker.Observed(Ref{r.name, e.key, uid}, nil)
	}
	if w != nil {
		w.observe(b, object, obj, o, deleted)
	}
	for _, f := range followers {
		f.observe(o, deleted)
	}
}

func (r *resource) tell(uid types.UID, obj metav1.Object, revealed bool) {
	if r.tracker.Pending != nil {
		r.tracker.Pending(r.name, uid, obj, revealed)
	}
}

func (r *resource) track(b *Backend, object runtime.Object, obj metav1.Object, o rules.Object) *entry {
	const never = time.Duration(1<<63 - 1)
	delay, tenant := never, Tenant{Resource: r.name, Namespace: obj.GetNamespace()}
	if due, ever := o.Due(); ever {
		delay, tenant.Creator = max(due.Sub(r.tracker.Clock.Now()), 0), o.Requester().Username
	}
	since := obj.GetCreationTimestamp().Time
	if o.Change != nil {
		since = o.Change.Started
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[obj.GetUID()]
	if e == nil {
		key, err := b.Key(object)
		if err != nil {
			klog.Background().Error(nil, "A pending object has no storage key",
				"resource", r.name, "object", plaintext.Line(klog.KObj(obj).String()), "reason", plaintext.Line(err.Error()))
			return nil
		}
		uid := obj.GetUID()
		e = &entry{key: key, tenant: unique.Make(tenant)}
		e.timer = r.tracker.Clock.AfterFunc(never, func() { r.tracker.Due.Add(Ref{r.name, key, uid}) })
		if r.entries[uid] = e; o.State != nil {
			e.request, e.retryAt = o.State.Request, o.State.RetryAt
		}
	}
	e.head, e.resourceVersion, e.retries = unique.Make(o.State.Head()), obj.GetResourceVersion(), 0
	e.pending, e.waits, e.since = o.Pending(), unique.Make(o.Marks.Waits), since.Unix()
	e.timer.Reset(delay)
	return e
}

// relisted drops what a complete list lacked, and returns the waiters whose objects it should have had.
func (r *resource) relisted(revision uint64, seen map[types.UID]struct{}) (missed []*Waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = revision
	for uid, e := range r.entries {
		if _, ok := seen[uid]; !ok {
			e.timer.Stop()
			delete(r.entries, uid)
			r.tell(uid, nil, false)
		}
	}
	for _, w := range r.waiters {
		if r.missed(w) {
			missed = append(missed, w)
		}
	}
	return missed
}

// missed reports whether w's object stopped being pending where the watch could not see it.
func (r *resource) missed(w *Waiter) bool {
	e := r.entries[w.Ref.UID]
	return w.created != 0 && w.created <= r.listed && (e == nil || !e.pending)
}

func (r *resource) allFollowers() []*Follower {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(r.followers))...)
}

// keys returns the storage keys of the pending objects.
func (r *resource) keys() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys := make([]string, 0, len(r.entries))
	for _, e := range r.entries {
		if e.pending {
			keys = append(keys, e.key)
		}
	}
	return keys
}

func (r *resource) forgetAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for uid, e := range r.entries {
		e.timer.Stop()
		r.tell(uid, nil, false)
	}
	clear(r.entries)
}
