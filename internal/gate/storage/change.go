package storage

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// errStaged ends a write that is to be staged in place of taking effect.
var errStaged = errors.New("the write is staged")

// A change is one attempt at a write to a live object that checks may concern.
type change struct {
	stored rules.Object
	// before is a copy of the object without its staged change, since some writes edit the original.
	before   runtime.Object
	event    rules.Change
	decision rules.Decision
}

// beginChange returns nil if no check concerns the object. Otherwise it takes the staged change off it, so that neither admission nor a patch sees that.
func (f *filtered) beginChange(ctx context.Context, existing runtime.Object, old metav1.Object, marks rules.Marks) *change {
	if marks.Staged == "" && marks.Waits == "" && marks == marks.Visible() && !f.gate.Checks.Configuration.MayCheck(f.backend.Resource) {
		return nil
	}
	c := &change{stored: rules.Read(old)}
	conceal(existing)
	c.before = existing.DeepCopyObject()
	r := inflight.From(ctx)
	attempt := inflight.Attempt{MayStage: true, Since: c.stored.Since(), Stage: func(object runtime.Object) error {
		obj, err := meta.Accessor(object)
		if err != nil {
			return err
		}
		return f.decideChange(ctx, c, object, obj)
	}}
	if s := c.stored.Staged; s != nil && !s.Ended() {
		attempt.StagedBefore = func() runtime.Object {
			if sender, _ := request.UserFrom(ctx); s.ID == r.Replays || s.Request != "" && s.Request == r.Digest(sender) {
				if object, err := f.backend.Decode(s.Content.Object); err == nil {
					return object
				}
			}
			return nil
		}
	}
	r.SetAttempt(attempt)
	return c
}

// decideChange asks the rules about an object that has passed admission, and gives it its marks. It returns errStaged if the write must wait.
func (f *filtered) decideChange(ctx context.Context, c *change, object runtime.Object, obj metav1.Object) (err error) {
	r := inflight.From(ctx)
	if err := f.describeChange(ctx, c, object, obj); err != nil {
		return err
	}
	if len(c.event.Needed) == 0 && c.stored.Marks.Staged == "" && c.stored.Marks.Waits == "" && c.stored.Marks == c.stored.Marks.Visible() {
		return nil
	}
	if c.decision, err = rules.Decide(c.stored, c.event, f.gate.Tracker.Clock.Now()); err != nil {
		return f.about(obj, c.stored.Change).Refusal(err)
	}
	stage, staged := c.decision.(rules.Stage)
	if !staged {
		rules.CarryOut(c.decision, obj)
		return nil
	}
	if stage.Marks == c.stored.Marks || stage.Change.Ended() {
		return errStaged
	}
	if err := r.Attempt().Charge(true); err != nil { // Nobody is asked to review what quota would refuse.
		return err
	}
	together := c.before.DeepCopyObject()
	if both, err := meta.Accessor(together); err == nil {
		stage.Marks.Stamp(both)
	}
	if err := f.checkRoom(together, roomForResult); apierrors.IsRequestEntityTooLargeError(err) {
		return f.about(obj, nil).TooLarge()
	}
	return errStaged
}

// describeChange fills in the event.
func (f *filtered) describeChange(ctx context.Context, c *change, object runtime.Object, obj metav1.Object) error {
	r, e := inflight.From(ctx), &c.event
	info, _ := request.RequestInfoFrom(ctx)
	if info == nil {
		info = &request.RequestInfo{}
	}
	if e.User, _ = request.UserFrom(ctx); e.User == nil {
		e.User = &user.DefaultInfo{Name: user.Anonymous}
	}
	e.Deletes, e.Replays = obj.GetDeletionTimestamp() != nil, r.Replays
	if !isDeletion(info.Verb, c.before, obj) {
		w := guarded.Write{Resource: f.backend.Resource.WithVersion(info.APIVersion), Subresource: info.Subresource, User: e.User, Backend: f.backend, Old: c.before, New: object, Objects: r.Objects()}
		need, err := f.gate.Checks.Needed(ctx, w)
		if err != nil {
			return err
		}
		// A store that allocates asks twice, and must get the same verdicts.
		if slices.EqualFunc(e.Needed, need.Checks, func(a, b initialization.Check) bool { return a.Name == b.Name && a.Digest == b.Digest }) && len(e.Needed) > 0 {
			return nil
		}
		e.Needed, e.Varies = need.Checks, need.Varies
		e.Stageable = w.Objects != nil && (info.Verb == "update" || info.Verb == "patch") && info.Resource == f.backend.Resource.Resource &&
			slices.Contains([]string{"", "status", "scale"}, info.Subresource)
		if len(e.Needed) > 0 && e.Stageable {
			e.Nonce, e.Request = rand.Text(), r.Digest(e.User)
			if e.Content, err = need.Content(info.Subresource); err == nil && c.isNew(f.gate.Tracker.Clock.Now()) {
				f.gate.Pusher.QuickChecks(ctx, w.Resource, e.Needed, e.Nonce, need.Review)
			}
			return err
		}
	}
	if c.stored.Change == nil && c.stored.Marks.Waits == "" && c.stored.Staged == nil {
		return nil
	}
	was, err := runtime.Encode(f.backend.Codec, c.before)
	if err != nil {
		return err
	}
	now, err := runtime.Encode(f.backend.Codec, object)
	hidden := len(c.stored.Marks.Annotation) * 11 / 10 // As JSON, its quotes are escaped.
	e.Request, e.Unchanged, e.Crowded = r.Digest(e.User), bytes.Equal(was, now), len(now)+hidden > etcdLimit-roomForResult/2
	return err
}

// isDeletion reports whether a write is a deletion's, which needs no check. That of an eviction, or of a deleted definition's objects, lacks the verb.
func isDeletion(verb string, before runtime.Object, obj metav1.Object) bool {
	switch verb {
	case "delete", "deletecollection":
		return true
	case "update", "patch":
		return false
	}
	old, err := meta.Accessor(before)
	return err == nil && !old.GetDeletionTimestamp().Equal(obj.GetDeletionTimestamp())
}

// isNew reports whether the event would open its checks, and not join a change or be refused.
func (c *change) isNew(now time.Time) bool {
	if c.stored.Staged == nil {
		return c.event.Replays == "" && !c.event.Deletes && c.stored.Unreadable == nil
	}
	decision, _ := rules.Decide(c.stored, c.event, now)
	stage, staged := decision.(rules.Stage)
	return staged && stage.Change.ID == c.event.Nonce
}

// stage stores the marks of a change that must wait, and returns the reply to its request.
// It writes through the backend that does not convert, which drops no field of the live object.
func (f *filtered) stage(ctx context.Context, key string, c *change) error {
	obj, err := meta.Accessor(c.before)
	if err != nil {
		return err
	}
	ref, now := tracker.Ref{Resource: f.backend.Resource, Key: key, UID: obj.GetUID()}, c.stored
	summary := c.decision.(rules.Stage).Change
	if c.decision.After().Marks != c.stored.Marks {
		decision, current, err := f.gate.Tracker.Decide(ctx, cmp.Or(f.gate.Tracker.Backend(ref.Resource), f.backend), ref, c.event)
		written, _ := meta.Accessor(current)
		switch {
		case errors.Is(err, rpctypes.ErrRequestTooLarge): // On this error the handler would try again without managed fields.
			return f.about(obj, nil).TooLarge()
		case written == nil:
			return err
		case written.GetUID() != ref.UID:
			return f.about(obj, nil).Deleted()
		}
		if now = rules.Read(written); err != nil {
			return f.about(obj, now.Change).Refusal(err)
		}
		switch d := decision.(type) {
		case rules.Stage:
			summary = d.Change
		case rules.Commit: // Its last check has passed meanwhile.
			summary = &now.Staged.Change
		default: // The change for which the request was held has been replaced meanwhile.
			return f.about(obj, nil).Replaced()
		}
	}

	about, r := f.about(obj, summary), inflight.From(ctx)
	scope, _ := r.Objects().(*handlers.RequestScope)
	if summary.Ended() || r.Body == nil || r.OptedIn || scope == nil {
		return about.Outcome()
	}
	info, _ := request.RequestInfoFrom(ctx)
	r.SetHold(&inflight.Hold{Staged: &inflight.Staged{Ref: ref, About: about, ResourceVersion: now.ResourceVersion}, Scope: scope, Info: info, Creator: c.event.User})
	return inflight.ErrHeld
}

func (f *filtered) about(obj metav1.Object, summary *initialization.Change) reply.Change {
	return reply.Change{Resource: f.backend.Resource, Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), Summary: summary}
}
