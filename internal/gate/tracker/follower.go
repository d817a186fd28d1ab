package tracker

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// A Follower follows a staged change for one of the requests that are held for it.
type Follower struct {
	ref      Ref
	id       string
	resource *resource
	done     chan struct{}

	mu       sync.Mutex
	revision uint64
	ended    bool
	change   *initialization.Change
	deleted  bool
}

// Follow returns a follower for a change that the object had at a resourceVersion. The caller releases it.
func (t *Tracker) Follow(ctx context.Context, ref Ref, change *initialization.Change, resourceVersion string) *Follower {
	r := t.resource(ref.Resource)
	f := &Follower{ref: ref, id: change.ID, resource: r, done: make(chan struct{}), change: change}
	f.revision, _ = strconv.ParseUint(resourceVersion, 10, 64) // Storage made it.
	r.mu.Lock()
	r.followers[ref.UID] = append(slices.Clip(r.followers[ref.UID]), f)
	r.mu.Unlock()
	if b := r.active.Load(); b != nil {
		_ = f.recheck(ctx, b) // If this fails, the request is answered when its wait ends.
	}
	return f
}

// Release ends the follower.
func (f *Follower) Release() {
	r := f.resource
	r.mu.Lock()
	defer r.mu.Unlock()
	r.followers[f.ref.UID] = slices.DeleteFunc(slices.Clone(r.followers[f.ref.UID]), func(other *Follower) bool { return other == f })
	if len(r.followers[f.ref.UID]) == 0 {
		delete(r.followers, f.ref.UID)
	}
}

// Done is closed when no check of the change is open any more.
func (f *Follower) Done() <-chan struct{} { return f.done }

// Last returns the object's change as it was last seen, which may be another or none, and whether the object is gone.
func (f *Follower) Last() (change *initialization.Change, deleted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.change, f.deleted
}

// recheck asks storage about an object whose events may have been missed.
func (f *Follower) recheck(ctx context.Context, b *Backend) error {
	object := b.New()
	if err := b.Storage.Get(ctx, f.ref.Key, storage.GetOptions{IgnoreNotFound: true}, object); err != nil {
		return err
	}
	obj, err := meta.Accessor(object)
	if err == nil {
		f.observe(rules.Read(obj), obj.GetUID() != f.ref.UID)
	}
	return err
}

func (f *Follower) observe(o rules.Object, deleted bool) {
	revision, _ := strconv.ParseUint(o.ResourceVersion, 10, 64)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended || !deleted && revision < f.revision {
		return
	}
	f.revision, f.change, f.deleted = revision, o.Change, deleted
	if f.ended = deleted || o.Change == nil || o.Change.ID != f.id || o.Change.Outcome != ""; f.ended {
		close(f.done)
	}
}
