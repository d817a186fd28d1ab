package admission

import (
	"context"
	"errors"
	"reflect"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/push"
	"github.com/vestibule/vestibule/internal/gate/record"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
)

// unstored stands in for the resourceVersion that the validation of an update demands.
const unstored = "1"

// planQuick has storage call back before it writes a new object whose first step is quick. Only then does the object have its
// UID, its name and all that its strategy gives it. Quota is put off, so that a step that rejects it has cost nothing.
func (g *Guard) planQuick(ctx context.Context, w *inflight.Write, a admission.Attributes, o admission.ObjectInterfaces) {
	store, r := storeOf(o), inflight.From(ctx)
	if !w.Decision.After().State.Pending[0].Quick || a.IsDryRun() || store == nil || allocates(store) || store.BeginCreate != nil || store.UpdateStrategy == nil {
		return
	}
	r.SetAttempt(inflight.Attempt{MayStage: true})
	w.Quick = func(ctx context.Context, object runtime.Object) error {
		q := quickCreate{Guard: g, write: w, attributes: a, scope: o.(*handlers.RequestScope), store: store, object: object}
		return q.run(ctx)
	}
}

// A quickCreate takes an object through its quick initializers in memory. Their answer is admitted
// as the update that it would be if the object were stored, so the outcome is the same either way.
type quickCreate struct {
	*Guard
	write      *inflight.Write
	attributes admission.Attributes
	scope      *handlers.RequestScope
	store      *registry.Store
	// object has the marks of the write's decision. Both are replaced by what the steps make of them.
	object runtime.Object
}

func (q *quickCreate) run(ctx context.Context) error {
	r, first := inflight.From(ctx), q.write.Decision.After()
	stored := rules.Object{Marks: first.Marks, State: first.State, Namespace: q.attributes.GetNamespace()}
	run := q.Pusher.QuickInitializers(ctx, q.attributes.GetResource(), first.State, q.review)
	if run.Rejection != nil {
		return q.reject(ctx, stored, run)
	}

	answer := &inflight.Request{Role: rules.CompiledIn, OptedIn: true}
	edited, err := q.answer(ctx, answer, run)
	if w := answer.LastWrite(); w != nil && w.Denial != nil {
		return q.fail(ctx, stored, stored, w.Denial)
	} else if inflight.Is[rules.Fail](w) { // A quick check has rejected it.
		return q.failed(ctx, stored, w.Decision)
	}
	if err := r.Attempt().Charge(false); err != nil {
		return err
	}
	if edited != nil && err == nil {
		err = answer.Attempt().Charge(false)
	}
	switch {
	case err != nil: // The steps take their ordinary turns, in which each is told what is wrong with its edit.
		return nil
	case edited != nil:
		valueOf(q.object).Set(valueOf(edited))
		q.write.First, q.write.Stored, q.write.Decision = q.write.Decision, stored, answer.LastWrite().Decision
	}
	return q.lease(run.Kept)
}

func (q *quickCreate) review(version string) (*admissionv1.AdmissionRequest, error) {
	sent := q.attributes.GetResource()
	if _, custom := q.object.(runtime.Unstructured); custom && version != sent.Version {
		return nil, errors.New("only the store of that version can take the answer")
	}
	object, err := q.scope.Convertor.ConvertToVersion(q.object, sent.GroupResource().WithVersion(version).GroupVersion())
	if err != nil {
		return nil, err
	}
	rules.Marks{}.Stamp(metaOf(object))
	metaOf(object).SetManagedFields(nil)
	request, err := guarded.ReviewOf(sent, "", q.write.Decision.After().State.Creator, nil, object)
	if err == nil {
		request.Object.Object = object // It spares a compiled-in step of this type the JSON.
	}
	return request, err
}

// answer admits the update that finishes the steps that have passed, and returns its object. It returns nil if none has.
func (q *quickCreate) answer(ctx context.Context, r *inflight.Request, run push.Run) (runtime.Object, error) {
	if len(run.Passed) == 0 {
		return nil, nil
	}
	document, err := run.Object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	info, _ := runtime.SerializerInfoForMediaType(q.scope.Serializer.SupportedMediaTypes(), runtime.ContentTypeJSON)
	edited, _, err := q.scope.Serializer.DecoderToVersion(info.Serializer, q.scope.HubGroupVersion).Decode(document, nil, q.store.NewFunc())
	if err != nil {
		return nil, err
	}
	if reflect.TypeOf(edited) != reflect.TypeOf(q.object) {
		return nil, errors.New("the answer is of another kind")
	}
	old := q.object.DeepCopyObject()
	obj, was := metaOf(edited), metaOf(old)
	obj.SetResourceVersion(unstored)
	was.SetResourceVersion(unstored)
	marks, err := rules.Finishing(q.write.Decision.After().State, len(run.Passed))
	if err != nil {
		return nil, err
	}
	marks.Stamp(obj)

	r.SetAttempt(inflight.Attempt{MayStage: true})
	r.EndQuickAt(inflight.From(ctx).QuickEnds(push.QuickTime))
	ctx = inflight.With(request.WithUser(ctx, selfcall.Self), r)
	update := func(object runtime.Object) admission.Attributes {
		a := q.attributes
		return admission.NewAttributesRecord(object, old, a.GetKind(), a.GetNamespace(), was.GetName(), a.GetResource(), "", admission.Update,
			&metav1.UpdateOptions{TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "UpdateOptions"}}, false, selfcall.Self)
	}
	if err := q.Admit(ctx, update(edited), q.scope); err != nil {
		return nil, err
	}
	if err := rest.BeforeUpdate(q.store.UpdateStrategy, ctx, edited, old); err != nil {
		return nil, err
	}
	if err := q.Validate(ctx, update(edited.DeepCopyObject()), q.scope); err != nil {
		return nil, err
	}
	obj.SetResourceVersion("")
	return edited, nil
}

// lease keeps other replicas from calling a step whose call goes on here.
func (q *quickCreate) lease(uid types.UID) error {
	next := q.write.Decision.After()
	o := rules.Object{Marks: next.Marks, State: next.State}
	if uid == "" || !o.Pending() || next.State.Token != string(uid) {
		return nil
	}
	claimed, err := rules.Decide(o, rules.Claim{Turn: o.Turns()[0], Replica: q.Pusher.Replica}, q.Clock.Now())
	if hold, unmoved := q.write.Decision.(rules.Hold); err == nil && unmoved {
		hold.Next = claimed.After()
		q.write.Decision = hold
	} else if err == nil {
		q.write.Decision = claimed
	}
	return err
}

func (q *quickCreate) reject(ctx context.Context, stored rules.Object, run push.Run) error {
	at := stored
	if len(run.Passed) > 0 {
		marks, err := rules.Finishing(stored.State, len(run.Passed))
		if err != nil {
			return err
		}
		moved, err := rules.Decide(stored, q.ownAnswer(ctx, marks), q.Clock.Now())
		if err != nil {
			return err
		}
		at.Marks, at.State = moved.After().Marks, moved.After().State
	}
	scratch := &metav1.ObjectMeta{}
	at.Marks.Stamp(scratch)
	if err := initialization.Reject(scratch, at.State.Head(), &apierrors.StatusError{ErrStatus: *run.Rejection}); err != nil {
		return err
	}
	return q.fail(ctx, stored, at, q.ownAnswer(ctx, rules.MarksOf(scratch)))
}

func (q *quickCreate) ownAnswer(ctx context.Context, sent rules.Marks) rules.Update {
	a := q.attributes
	return rules.Update{Sent: sent, Writer: q.Access.Writer(inflight.With(ctx, &inflight.Request{Role: rules.CompiledIn}), selfcall.Self, a.GetResource(), a.GetNamespace(), a.GetName())}
}

func (q *quickCreate) fail(ctx context.Context, stored, at rules.Object, event rules.Event) error {
	decision, err := rules.Decide(at, event, q.Clock.Now())
	if err != nil {
		return err
	}
	return q.failed(ctx, stored, decision)
}

func (q *quickCreate) failed(ctx context.Context, stored rules.Object, decision rules.Decision) error {
	record.Stored(ctx, q.write.Resource, stored.State, decision)
	return q.neverStored(ctx, q.attributes.GetResource(), metaOf(q.object), stored, decision)
}

// neverStored reports a new object that has failed before it was stored, and returns the reply to its creator.
func (g *Guard) neverStored(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object, before rules.Object, failed rules.Decision) error {
	state := failed.After().State
	if b := g.Checks.Tracker.BackendFor(resource); b != nil {
		g.Checks.Tracker.Decided(ctx, b, obj, before, failed)
	}
	record.Removed(resource.GroupResource(), state, g.Clock.Since(state.Started).Seconds())
	return reply.About(resource.GroupResource(), obj, state).Failed(state)
}
