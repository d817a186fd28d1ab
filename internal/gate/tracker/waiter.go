package tracker

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// A Waiter follows one object for the create that is held for it.
type Waiter struct {
	Ref Ref

	resource *resource
	done     chan struct{}
	// created is the revision of the create, once that is known. The resource's lock guards it.
	created uint64

	mu       sync.Mutex
	revision uint64
	ended    bool
	outcome  Outcome
}

// Outcome is what has become of a held create's object so far.
type Outcome struct {
	// About is the object as it was last seen pending.
	About reply.Object
	// Revealed is the finished object, in the form of Backend. It is shared, and may be a runtime.CacheableObject.
	Revealed runtime.Object
	Backend  *Backend
	// Failed is the state of an object that has a result.
	Failed *initialization.State
	// Deleted is set if the object is gone, or is going.
	Deleted bool
	// Skipped names, for people, the initializers and checks that timed out under Ignore.
	Skipped []string
	// Warnings are from the reveal check, if this replica ran it.
	Warnings []string
}

// Object returns a copy of Revealed that is the caller's own.
func (o *Outcome) Object() runtime.Object {
	if cached, ok := o.Revealed.(runtime.CacheableObject); ok {
		return cached.GetObject()
	}
	return o.Revealed.DeepCopyObject()
}

// Await returns a waiter for an object that is stored or about to be, or nil if the object has one. The caller releases it.
func (t *Tracker) Await(ref Ref, about reply.Object) *Waiter {
	r := t.resource(ref.Resource)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiters[ref.UID] != nil {
		return nil
	}
	w := &Waiter{Ref: ref, resource: r, done: make(chan struct{}), outcome: Outcome{About: about}}
	r.waiters[ref.UID] = w
	return w
}

// Warn leaves the warnings of a reveal for the create that is held for the object, if this replica holds it.
func (t *Tracker) Warn(ref Ref, warnings []string) {
	if len(warnings) == 0 {
		return
	}
	r := t.resource(ref.Resource)
	r.mu.Lock()
	w := r.waiters[ref.UID]
	r.mu.Unlock()
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.outcome.Warnings = warnings
	}
}

// Stored tells the waiter that its object was written.
func (w *Waiter) Stored(ctx context.Context, b *Backend, resourceVersion string) {
	revision, _ := b.Storage.Versioner().ParseResourceVersion(resourceVersion) // Storage made it.
	w.mu.Lock()
	if w.revision == 0 {
		w.outcome.About.ResourceVersion = resourceVersion
	}
	w.mu.Unlock()

	w.resource.mu.Lock()
	w.created = revision
	missed := w.resource.missed(w)
	w.resource.mu.Unlock()
	if missed {
		_ = w.recheck(ctx, b) // If this fails, the create is answered when its wait ends.
	}
}

// Resume tells a waiter for an object that was stored before it what has become of that.
func (w *Waiter) Resume(ctx context.Context, b *Backend, resourceVersion string) error {
	w.Stored(ctx, b, resourceVersion)
	return w.recheck(ctx, b)
}

// Release ends the waiter, which may be nil.
func (w *Waiter) Release() {
	if w == nil {
		return
	}
	r := w.resource
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiters[w.Ref.UID] == w {
		delete(r.waiters, w.Ref.UID)
	}
}

// Done is closed when there is nothing more to wait for.
func (w *Waiter) Done() <-chan struct{} { return w.done }

// Outcome returns what is known now.
func (w *Waiter) Outcome() Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.outcome
}

// recheck asks storage about an object whose events may have been missed.
func (w *Waiter) recheck(ctx context.Context, b *Backend) error {
	object := b.New()
	if err := b.Storage.Get(ctx, w.Ref.Key, storage.GetOptions{IgnoreNotFound: true}, object); err != nil {
		return err
	}
	w.Show(b, object)
	return nil
}

// Show gives the waiter what storage now has under its key. That may be nothing, or another object.
func (w *Waiter) Show(b *Backend, object runtime.Object) {
	if obj, err := meta.Accessor(object); err == nil && obj.GetUID() == w.Ref.UID {
		w.observe(b, object, obj, rules.Read(obj), false)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.outcome.Deleted = true
		w.end()
	}
}

func (w *Waiter) observe(b *Backend, object runtime.Object, obj metav1.Object, stored rules.Object, deleted bool) {
	revision, _ := b.Storage.Versioner().ParseResourceVersion(obj.GetResourceVersion())
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended || revision < w.revision {
		return
	}
	w.revision = revision
	o, state := &w.outcome, stored.State
	if !stored.Pending() {
		o.Revealed, o.Backend = object, b
		w.end()
		return
	}

	o.About = reply.About(w.Ref.Resource, obj, state)
	o.Deleted = deleted || obj.GetDeletionTimestamp() != nil
	if state == nil {
		state = &initialization.State{}
	}
	if state.Result != nil {
		o.Failed = state
	}
	o.Skipped = skipped(state)
	// The creator hears of a failure when the name is free, unless an initializer's finalizer holds it.
	if deleted || stored.HeldByInitializer() {
		w.end()
	}
}

func (w *Waiter) end() {
	w.ended = true
	close(w.done)
}

func skipped(state *initialization.State) (names []string) {
	for _, step := range state.Done {
		if step.Skipped {
			names = append(names, fmt.Sprintf("initializer %q", step.Name))
		}
	}
	if state.Expired && state.Result == nil {
		names = append(names, fmt.Sprintf("initializer %q", state.Head()))
	}
	for _, check := range state.Checks {
		if check.Verdict == initialization.VerdictSkipped {
			names = append(names, fmt.Sprintf("check %q", check.Name))
		}
	}
	return names
}
