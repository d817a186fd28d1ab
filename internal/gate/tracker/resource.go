package tracker

import (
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

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// resource holds the pending objects of one resource, and the creates held for them.
type resource struct {
	name    schema.GroupResource
	tracker *Tracker
	active  atomic.Pointer[Backend]

	// The tracker's lock guards these.
	backends []*Backend
	stop     func()

	mu      sync.Mutex
	entries map[types.UID]*entry
	waiters map[types.UID]*Waiter
	// listed is the revision of the last list. The watch reports nothing up to it.
	listed uint64
}

// entry is the little that is kept of a pending object.
type entry struct {
	key             string
	tenant          unique.Handle[Tenant]
	head            unique.Handle[string]
	created         int64
	resourceVersion string
	timer           clock.Timer
	retries         int
	request         string
	retryAt         time.Time
}

// observe takes in an object as a list or the watch has it. For a deleted one, that is its last form.
func (r *resource) observe(b *Backend, object runtime.Object, obj metav1.Object, deleted bool) {
	pending := initialization.IsPending(obj)
	r.mu.Lock()
	e, w := r.entries[obj.GetUID()], r.waiters[obj.GetUID()]
	if e != nil && (deleted || !pending) {
		e.timer.Stop()
		delete(r.entries, obj.GetUID())
		if !deleted {
			r.tracker.revealed(Ref{r.name, e.key, obj.GetUID()}, e)
		}
	}
	r.mu.Unlock()

	o := rules.Read(obj)
	if pending && !deleted {
		if err := o.Unreadable; err != nil {
			klog.Background().Error(nil, "A pending object's state is unreadable, so this replica leaves it hidden",
				"resource", r.name, "object", plaintext.Line(klog.KObj(obj).String()), "reason", plaintext.Line(err.Error()))
		}
		r.track(b, object, obj, o)
	}
	if w != nil {
		w.observe(b, object, obj, o, deleted)
	}
}

func (r *resource) track(b *Backend, object runtime.Object, obj metav1.Object, o rules.Object) {
	const never = time.Duration(1<<63 - 1)
	delay, tenant := never, Tenant{Resource: r.name, Namespace: obj.GetNamespace()}
	if due, ever := o.Due(); ever {
		delay, tenant.Creator = max(due.Sub(r.tracker.Clock.Now()), 0), o.State.Creator.Username
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entries[obj.GetUID()]
	if e == nil {
		key, err := b.Key(object)
		if err != nil {
			klog.Background().Error(nil, "A pending object has no storage key",
				"resource", r.name, "object", plaintext.Line(klog.KObj(obj).String()), "reason", plaintext.Line(err.Error()))
			return
		}
		uid := obj.GetUID()
		e = &entry{key: key, tenant: unique.Make(tenant), created: obj.GetCreationTimestamp().Unix()}
		e.timer = r.tracker.Clock.AfterFunc(never, func() { r.tracker.Due.Add(Ref{r.name, key, uid}) })
		if r.entries[uid] = e; o.State != nil {
			e.request, e.retryAt = o.State.Request, o.State.RetryAt
		}
	}
	e.head, e.resourceVersion, e.retries = unique.Make(o.State.Head()), obj.GetResourceVersion(), 0
	e.timer.Reset(delay)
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
	return w.created != 0 && w.created <= r.listed && r.entries[w.Ref.UID] == nil
}

// keys returns the storage keys of the pending objects.
func (r *resource) keys() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	keys := make([]string, 0, len(r.entries))
	for _, e := range r.entries {
		keys = append(keys, e.key)
	}
	return keys
}

func (r *resource) forgetAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.entries {
		e.timer.Stop()
	}
	clear(r.entries)
}
