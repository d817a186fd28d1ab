package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
	"github.com/vestibule/vestibule/internal/stack"
)

// attempt is what one try at an update turned out to be. Storage tries again if the object has changed.
type attempt struct {
	creates bool
	waiter  *tracker.Waiter
	// write has the decision on this very form of the object.
	write *inflight.Write
	// change is set for a live object that checks may concern.
	change *change
}

func (f *filtered) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, tryUpdate storage.UpdateFunc, cached runtime.Object,
) error {
	stack.Reserve()
	var last attempt
	err := f.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		last = attempt{}
		return f.try(ctx, key, &last, existing, response, tryUpdate)
	}, cached)

	switch w := last.write; {
	case errors.Is(err, errStaged):
		return f.stage(ctx, key, last.change)
	case err != nil:
		if w != nil && w.Denial != nil {
			f.recordDenial(ctx, key, w)
		}
	case last.creates:
		f.created(ctx, last.waiter, out)
	default:
		conceal(out)
		obj, err := meta.Accessor(out)
		if err != nil {
			return nil
		}
		if c := last.change; c != nil && c.decision != nil {
			f.gate.Tracker.Decided(ctx, f.backend, obj, c.stored, c.decision)
		} else if w != nil && w.Stored.Pending() {
			record.Stored(ctx, f.backend.Resource, w.Stored.State, w.Decision)
			f.gate.Tracker.Decided(ctx, f.backend, obj, w.Stored, w.Decision)
		}
		f.notify(obj)
	}
	return err
}

// try lets the store and admission make the new object, and holds that to the decision.
func (f *filtered) try(ctx context.Context, key string, a *attempt, existing runtime.Object, response storage.ResponseMeta, tryUpdate storage.UpdateFunc,
) (runtime.Object, *uint64, error) {
	r := inflight.From(ctx)
	old, err := meta.Accessor(existing)
	if err != nil {
		return nil, nil, err
	}
	// A deletion edits the existing object in place, so read it first.
	stored, uid := rules.MarksOf(old), old.GetUID()
	a.creates = old.GetResourceVersion() == ""
	if r.SetAttempt(inflight.Attempt{}); !a.creates && !stored.HasLabel {
		a.change, stored = f.beginChange(ctx, existing, old, stored), stored.Visible()
	}
	unhide := func() {}
	if info, ok := request.RequestInfoFrom(ctx); ok && stored.HasLabel && info.Verb == "update" && info.Subresource == "" {
		unhide = hideManagedFields(old)
		r.SetAttempt(inflight.Attempt{Unhide: unhide})
	}
	object, ttl, err := tryUpdate(existing, response)
	unhide()
	if w := r.Write(f.backend.Resource); w != nil && !a.creates && w.UID == uid && w.Stored.Marks == stored {
		a.write = w
	}
	switch {
	case errors.Is(err, inflight.ErrFails) && a.write != nil:
		object, ttl = existing.DeepCopyObject(), new(uint64(max(response.TTL, 0)))
	case err != nil && stored.HasLabel && r.Apply && !r.OptedIn && apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return nil, nil, reply.About(f.backend.Resource, old, rules.Read(old).State).AppliedAgain()
	case err != nil:
		return nil, nil, err
	}
	obj, err := meta.Accessor(object)
	if err != nil {
		return nil, nil, err
	}

	switch {
	case a.creates:
		a.waiter, err = f.prepareCreate(ctx, key, object, obj)
	case a.write != nil:
		rules.CarryOut(a.write.Decision, obj)
		switch a.write.Decision.(type) {
		case rules.Reveal:
			f.gate.Tracker.Warn(tracker.Ref{Resource: f.backend.Resource, Key: key, UID: uid}, a.write.Warnings)
		case rules.Leave, rules.Advance:
			if stored.HasLabel && r.Role != rules.Server {
				err = f.checkGrowth(object, cmp.Or(a.write.Old, existing))
			}
		}
	default: // Admission did not see this object: the write is a deletion, or to a subresource such as scale.
		err = f.refuseUndecided(stored, obj)
		if info, ok := request.RequestInfoFrom(ctx); err == nil && stored.HasLabel && ok && info.Verb != "delete" && info.Verb != "deletecollection" {
			obj.SetManagedFields(old.GetManagedFields())
			err = f.checkSubresource(ctx, info, old)
		}
	}
	if err == nil && a.change != nil {
		if err = f.decideChange(ctx, a.change, object, obj); err == nil {
			err = r.Attempt().Charge(false)
		}
	}
	return object, ttl, err
}

// hideManagedFields makes the field manager pass over a write that brings none itself. A PUT changes
// no manager of a pending object, so its work, a quarter of the write's, would be thrown away.
func hideManagedFields(obj metav1.Object) (unhide func()) {
	entries := obj.GetManagedFields()
	obj.SetManagedFields(nil)
	return sync.OnceFunc(func() { obj.SetManagedFields(entries) })
}

// checkSubresource asks the rules about a write to a subresource of a pending object.
func (f *filtered) checkSubresource(ctx context.Context, info *request.RequestInfo, obj metav1.Object) error {
	sender, _ := request.UserFrom(ctx)
	stored := rules.Read(obj)
	writer := f.gate.Access.Writer(ctx, sender, f.backend.Resource.WithVersion(info.APIVersion), obj.GetNamespace(), obj.GetName())
	_, err := rules.Decide(stored, rules.Update{Writer: writer, Subresource: true, Closed: isClosed(info)}, f.gate.Tracker.Clock.Now())
	return reply.About(f.backend.Resource, obj, stored.State).Refusal(err, schema.GroupKind{}, sender)
}

// isClosed reports whether a request is not for a pending object itself, nor for one of the subresources that it has. The resource bindings is such.
func isClosed(info *request.RequestInfo) bool {
	return !slices.Contains(rules.OpenSubresources, info.Subresource) || info.APIGroup == "" && info.Resource == "bindings"
}

// recordDenial fails an object whose reveal was refused.
func (f *filtered) recordDenial(ctx context.Context, key string, w *inflight.Write) {
	audit.AddAuditAnnotation(ctx, record.AuditFailed, w.Denial.Status.Message)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if _, _, err := f.gate.Tracker.Decide(ctx, f.backend, tracker.Ref{Resource: f.backend.Resource, Key: key, UID: w.UID}, w.Denial); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot record a denial; the object will fail at its deadline", "resource", f.backend.Resource, "key", plaintext.Line(key))
	}
}

func (f *filtered) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, cached runtime.Object, options storage.DeleteOptions,
) error {
	if err := f.Interface.Delete(ctx, key, out, preconditions, func(ctx context.Context, object runtime.Object) error {
		return validate(ctx, concealed(object))
	}, cached, options); err != nil {
		return err
	}
	conceal(out)
	if obj, err := meta.Accessor(out); err == nil {
		if state := rules.Read(obj).State; state != nil {
			record.Removed(f.backend.Resource, state, f.gate.Tracker.Clock.Since(state.Started).Seconds())
		}
		f.notify(obj)
	}
	return nil
}
