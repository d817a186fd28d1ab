package filter

import (
	"context"
	"errors"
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

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/auditkey"
	"github.com/vestibule/vestibule/internal/gate/metrics"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/ticket"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// attempt is what one try at an update turned out to be. Storage tries again if the object has changed.
type attempt struct {
	creates bool
	waiter  *tracker.Waiter
	// verdict is admission's, on this very form of a pending object.
	verdict *ticket.Verdict
}

func (f *filtered) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, tryUpdate storage.UpdateFunc, cached runtime.Object,
) error {
	t := ticket.From(ctx)
	var last attempt
	err := f.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		if last.waiter != nil {
			t.SetWaiter(nil)
		}
		last = attempt{}
		old, err := meta.Accessor(existing)
		if err != nil {
			return nil, nil, err
		}
		// A deletion edits the existing object in place, so read it first.
		stored, uid, creates := rules.MarksOf(old), old.GetUID(), old.GetResourceVersion() == ""
		object, ttl, err := tryUpdate(existing, response)
		if v := t.Verdict(f.backend.Resource); v != nil && stored.HasLabel && v.UID == uid && v.From == stored {
			last.verdict = v
		}
		switch {
		case errors.Is(err, ticket.ErrFails) && last.verdict != nil:
			object, ttl = existing.DeepCopyObject(), new(uint64(max(response.TTL, 0)))
		case err != nil && stored.HasLabel && t != nil && t.Apply && !t.OptedIn && apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
			state, _ := initialization.Read(old) // An unreadable state only makes the message shorter.
			return nil, nil, reply.About(f.backend.Resource, old, state).AppliedAgain()
		case err != nil:
			return nil, nil, err
		}
		obj, err := meta.Accessor(object)
		if err != nil {
			return nil, nil, err
		}

		switch last.creates = creates; {
		case creates:
			last.waiter, err = f.prepareCreate(t, key, object, obj)
		case !stored.HasLabel:
			rules.Visible(stored, rules.MarksOf(obj)).Stamp(obj)
		case last.verdict != nil && last.verdict.Fails():
			last.verdict.To.Stamp(obj)
			obj.SetFinalizers(last.verdict.Finalizers)
		case last.verdict != nil:
			last.verdict.To.Stamp(obj)
			if !last.verdict.Reveals() && !t.Is(ticket.Server) {
				err = f.checkGrowth(object, existing)
			}
			if last.verdict.Reveals() && len(last.verdict.Warnings) > 0 {
				f.gate.Tracker.Warn(tracker.Ref{Resource: f.backend.Resource, Key: key, UID: uid}, last.verdict.Warnings)
			}
		default: // Admission did not see this object: the write is a deletion, or to a subresource such as scale.
			stored.Stamp(obj)
			if info, ok := request.RequestInfoFrom(ctx); ok && info.Verb != "delete" && info.Verb != "deletecollection" {
				obj.SetManagedFields(old.GetManagedFields())
				err = f.checkWriter(ctx, info, old)
			}
		}
		return object, ttl, err
	}, cached)

	switch v := last.verdict; {
	case err != nil:
		if v != nil && v.Denial != nil {
			f.recordDenial(ctx, key, v)
		}
	case last.creates:
		f.created(ctx, t, last.waiter, out)
	default:
		if v != nil && v.New != v.Old {
			f.recordAnswer(ctx, v)
		}
		if obj, err := meta.Accessor(out); err == nil {
			f.notify(obj)
		}
	}
	return err
}

func (f *filtered) checkWriter(ctx context.Context, info *request.RequestInfo, obj metav1.Object) error {
	writer, _ := request.UserFrom(ctx)
	if err := f.gate.Access.CheckWrite(ctx, writer, f.backend.Resource.WithVersion(info.APIVersion), reply.About(f.backend.Resource, obj, nil)); err != nil {
		return err
	}
	state, _ := initialization.Read(obj) // An unreadable state names no subjects.
	err := rules.CheckEdit(state, rules.Write{
		User: writer, CompiledIn: ticket.From(ctx).Is(ticket.CompiledIn), Namespace: obj.GetNamespace(), Deleting: obj.GetDeletionTimestamp() != nil,
	})
	return reply.Refusal(err, f.backend.Resource, schema.GroupKind{}, obj.GetName())
}

func (f *filtered) recordAnswer(ctx context.Context, v *ticket.Verdict) {
	metrics.Advanced(f.backend.Resource, v.Old, v.New)
	if v.New.Result != nil {
		audit.AddAuditAnnotation(ctx, auditkey.Failed, v.New.Result.Message)
	}
	if v.Old.Expired {
		audit.AddAuditAnnotation(ctx, auditkey.Skipped, v.Old.Head())
	}
	if v.Reveals() {
		audit.AddAuditAnnotation(ctx, auditkey.Revealed, "true")
	}
}

// recordDenial fails an object whose reveal was refused, unless its step is over by now.
func (f *filtered) recordDenial(ctx context.Context, key string, v *ticket.Verdict) {
	audit.AddAuditAnnotation(ctx, auditkey.Failed, v.Denial.Message)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	ref := tracker.Ref{Resource: f.backend.Resource, Key: key, UID: v.UID}
	if _, err := f.backend.Swap(ctx, ref, func(_ metav1.Object, state *initialization.State) *initialization.State {
		if state.Token != v.Old.Token {
			return state
		}
		return rules.Fail(state, *v.Denial, initialization.CauseDenied)
	}); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot record a denial; the object will fail at its deadline", "resource", ref.Resource, "key", plaintext.Line(key))
	}
}

func (f *filtered) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, cached runtime.Object, options storage.DeleteOptions,
) error {
	if err := f.Interface.Delete(ctx, key, out, preconditions, validate, cached, options); err != nil {
		return err
	}
	if obj, err := meta.Accessor(out); err == nil {
		if state, _ := initialization.Read(obj); state != nil {
			metrics.Removed(f.backend.Resource, state, time.Since(state.Started).Seconds())
		}
		f.notify(obj)
	}
	return nil
}
