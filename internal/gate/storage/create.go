package storage

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

func (f *filtered) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	r := inflight.From(ctx)
	if w := r.Write(f.backend.Resource); w != nil && w.Quick != nil {
		object = object.DeepCopyObject() // If it is too large the handler sends it again, and the steps must not meet their own edits.
	}
	obj, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	waiter, err := f.prepareCreate(ctx, key, object, obj)
	if err != nil {
		return err
	}
	err = f.Interface.Create(ctx, key, object, out, ttl)
	if storage.IsExist(err) {
		if waiter != nil {
			r.SetWaiter(nil)
		}
		return f.explainExisting(ctx, key, obj, err)
	}
	if err == nil {
		f.created(ctx, waiter, out)
	}
	return err
}

// prepareCreate gives a new object the marks that were decided, whatever a strategy has done since.
// If the create is to be held, it registers the waiter now: after the write, the reveal could pass unseen.
func (f *filtered) prepareCreate(ctx context.Context, key string, object runtime.Object, obj metav1.Object) (*tracker.Waiter, error) {
	r := inflight.From(ctx)
	w := r.Write(f.backend.Resource)
	if !inflight.Is[rules.Hold](w) && !inflight.Is[rules.Commit](w) ||
		w.UID != obj.GetUID() && (w.Decision.After().Marks != rules.MarksOf(obj) || inflight.Is[rules.Commit](w)) {
		return nil, f.refuseUndecided(rules.Marks{}, obj)
	}
	rules.CarryOut(w.Decision, obj)
	if w.Quick != nil {
		if err := w.Quick(ctx, object); err != nil {
			return nil, err
		}
		rules.CarryOut(w.Decision, obj)
	}
	if !w.Decision.After().Marks.HasLabel {
		r.SetWaiter(nil) // The hold stays, since the steps may overrun if the store tries again.
		return nil, nil
	}
	if err := f.checkRoom(object, roomAtCreate); err != nil || r.OptedIn {
		return nil, err
	}
	ref := tracker.Ref{Resource: f.backend.Resource, Key: key, UID: obj.GetUID()}
	r.SetWaiter(nil) // The handler tries an object that was too large again, without its managed fields.
	waiter := f.gate.Tracker.Await(ref, reply.About(ref.Resource, obj, w.Decision.After().State))
	if !r.SetWaiter(waiter) {
		return nil, apierrors.NewTimeoutError("the request ended before the object was stored", 0)
	}
	return waiter, nil
}

// refuseUndecided refuses a write that changes an object's state, and for which there is no decision. It puts back the marks of checks.
func (f *filtered) refuseUndecided(stored rules.Marks, obj metav1.Object) error {
	switch sent := rules.MarksOf(obj); {
	case sent == stored:
		return nil
	case sent.WithChecksOf(stored) == stored:
		stored.Stamp(obj)
		return nil
	}
	return apierrors.NewForbidden(f.backend.Resource, obj.GetName(), fmt.Errorf(
		"the write changes label %s or annotation %s, and did not pass admission, which alone may do that", initialization.Label, initialization.Annotation))
}

// created follows up the write of a new object.
func (f *filtered) created(ctx context.Context, waiter *tracker.Waiter, out runtime.Object) {
	obj, err := meta.Accessor(out)
	if err != nil {
		return
	}
	if waiter != nil {
		waiter.Stored(ctx, f.backend, obj.GetResourceVersion())
	}
	if w := inflight.From(ctx).Write(f.backend.Resource); w != nil {
		if inflight.Is[rules.Bypass](w) {
			record.Ended(f.backend.Resource, record.Bypassed)
		}
		for _, earlier := range []rules.Decision{w.Unchecked, w.First} {
			if earlier != nil {
				f.gate.Tracker.Decided(ctx, f.backend, obj, rules.Object{}, earlier)
			}
		}
		if w.Stored.Pending() {
			record.Stored(ctx, f.backend.Resource, w.Stored.State, w.Decision)
		}
		f.gate.Tracker.Decided(ctx, f.backend, obj, w.Stored, w.Decision)
	}
	f.notify(obj)
}

// explainExisting tells a second creator why the name is taken by an object that no list shows.
func (f *filtered) explainExisting(ctx context.Context, key string, obj metav1.Object, exists error) error {
	existing := f.backend.New()
	if obj.GetGenerateName() != "" || f.Interface.Get(ctx, key, storage.GetOptions{}, existing) != nil {
		return exists
	}
	first, err := meta.Accessor(existing)
	if err != nil || !initialization.IsPending(first) {
		return exists
	}
	return reply.About(f.backend.Resource, first, rules.Read(first).State).AlreadyExists()
}

func (f *filtered) notify(obj metav1.Object) {
	if f.written == nil || initialization.IsPending(obj) {
		return
	}
	if revision, err := f.Versioner().ParseResourceVersion(obj.GetResourceVersion()); err == nil {
		f.written(revision)
	}
}
