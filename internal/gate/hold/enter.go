package hold

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// An Entrance admits creates to the hold.
type Entrance struct{ Tracker *tracker.Tracker }

// Enter takes a place for a create that will be held. It does so while the create can still be refused at no cost, before quota is charged.
// For a retry, it returns the error of [Entrance.Join].
func (e *Entrance) Enter(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if err := e.JoinNamesake(ctx, a, o); err != nil {
		return err
	}
	h, err := e.newHold(ctx, a, o)
	if err != nil {
		return err
	}
	h.Generated = inflight.From(ctx).Generated
	inflight.From(ctx).SetHold(h)
	return nil
}

// JoinNamesake is [Entrance.Join] for a create, and the object that has its name, if one does.
func (e *Entrance) JoinNamesake(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	backend := e.Tracker.Backend(a.GetResource().GroupResource())
	if backend == nil || inflight.From(ctx).Generated {
		return nil
	}
	existing := backend.New()
	if key, err := backend.Key(a.GetObject()); err != nil || backend.Storage.Get(ctx, key, storage.GetOptions{ResourceVersion: "0"}, existing) != nil {
		return nil
	}
	obj, err := meta.Accessor(existing)
	if err != nil {
		return err
	}
	return e.Join(ctx, a, o, existing, rules.Read(obj).State)
}

// Join has a request wait for the object that the very same request created earlier. It then returns an error, which
// ends the handler's work. It returns nil for any other request, and while this replica still holds the first.
func (e *Entrance) Join(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, existing runtime.Object, state *initialization.State) error {
	t := inflight.From(ctx)
	backend, digest := e.Tracker.Backend(a.GetResource().GroupResource()), t.Digest(a.GetUserInfo())
	obj, err := meta.Accessor(existing)
	if err != nil || backend == nil || digest == "" || t.OptedIn || a.IsDryRun() {
		return err
	}
	ref := tracker.Ref{Resource: backend.Resource, UID: obj.GetUID()}
	if (state == nil || state.Request != digest) && !e.Tracker.Retries(ref, digest) {
		return nil
	}
	if ref.Key, err = backend.Key(existing); err != nil {
		return err
	}
	h, err := e.newHold(ctx, a, o)
	if err != nil {
		return err
	}
	h.Joined = true
	if h.Waiter = e.Tracker.Await(ref, reply.About(backend.Resource, obj, state)); h.Waiter != nil {
		err = h.Waiter.Resume(ctx, backend, obj.GetResourceVersion())
	}
	// An object that is gone, or that someone has deleted, may be created anew.
	if h.Waiter == nil || err != nil || h.Waiter.Outcome().Deleted && h.Waiter.Outcome().Failed == nil {
		h.Release()
		return err
	}
	t.SetHold(h)
	return inflight.ErrHeld
}

func (e *Entrance) newHold(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) (*inflight.Hold, error) {
	scope, ok := o.(*handlers.RequestScope)
	if !ok {
		return nil, apierrors.NewInternalError(errors.New("this create cannot wait for its initializers: it is not served by the handlers of k8s.io/apiserver"))
	}
	creator := a.GetUserInfo()
	if creator == nil {
		creator = &user.DefaultInfo{Name: user.Anonymous}
	}
	place, err := e.Tracker.Places.Take(creator.GetName())
	if err != nil {
		record.HoldRefused()
		return nil, err
	}
	info, _ := request.RequestInfoFrom(ctx)
	return &inflight.Hold{
		Place: place, Digest: inflight.From(ctx).Digest(a.GetUserInfo()), Scope: scope, Info: info, Creator: creator,
	}, nil
}
