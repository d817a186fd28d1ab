package filter

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/metrics"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/ticket"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

func (f *filtered) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	obj, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	t := ticket.From(ctx)
	waiter, err := f.prepareCreate(t, key, object, obj)
	if err != nil {
		return err
	}
	err = f.Interface.Create(ctx, key, object, out, ttl)
	if storage.IsExist(err) {
		if waiter != nil {
			t.SetWaiter(nil)
		}
		return f.explainExisting(ctx, key, obj, err)
	}
	if err == nil {
		f.created(ctx, t, waiter, out)
	}
	return err
}

// prepareCreate gives a new object the marks that admission decided on, whatever a strategy has done since.
// If the create is to be held, it registers the waiter now: after the write, the reveal could pass unseen.
func (f *filtered) prepareCreate(t *ticket.Ticket, key string, object runtime.Object, obj metav1.Object) (*tracker.Waiter, error) {
	v := t.Verdict(f.backend.Resource)
	if v == nil || v.From.HasLabel || v.UID != obj.GetUID() && v.To != rules.MarksOf(obj) {
		rules.Marks{}.Stamp(obj)
		return nil, nil
	}
	if v.To.Stamp(obj); !v.To.HasLabel {
		return nil, nil
	}
	if err := f.checkRoom(object, roomAtCreate); err != nil || t.OptedIn {
		return nil, err
	}
	ref := tracker.Ref{Resource: f.backend.Resource, Key: key, UID: obj.GetUID()}
	t.SetWaiter(nil) // The handler tries an object that was too large again, without its managed fields.
	waiter := f.gate.Tracker.Await(ref, reply.About(ref.Resource, obj, v.New))
	if !t.SetWaiter(waiter) {
		return nil, apierrors.NewTimeoutError("the request ended before the object was stored", 0)
	}
	return waiter, nil
}

// created follows up the write of a new object.
func (f *filtered) created(ctx context.Context, t *ticket.Ticket, waiter *tracker.Waiter, out runtime.Object) {
	obj, err := meta.Accessor(out)
	if err != nil {
		return
	}
	if waiter != nil {
		waiter.Stored(ctx, f.backend, obj.GetResourceVersion())
	}
	if v := t.Verdict(f.backend.Resource); v != nil && v.Bypassed {
		metrics.Ended(f.backend.Resource, metrics.Bypassed)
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
	state, _ := initialization.Read(first) // An unreadable state only makes the message shorter.
	return reply.About(f.backend.Resource, first, state).AlreadyExists()
}

func (f *filtered) notify(obj metav1.Object) {
	if f.written == nil || initialization.IsPending(obj) {
		return
	}
	if revision, err := f.Versioner().ParseResourceVersion(obj.GetResourceVersion()); err == nil {
		f.written(revision)
	}
}
