package rules

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// OpenSubresources are those that a pending object has, besides its review. Any other could make it act, as binding does a pod.
var OpenSubresources = []string{"", "status", "scale", "finalize"}

// Update is a client's write to a stored object.
type Update struct {
	Writer
	// Sent and Finalizers are those of the object that the writer sent.
	Sent       Marks
	Finalizers []string
	// Subresource is set for a write to one, which cannot be an answer.
	// Closed is set if that is none of [OpenSubresources].
	Subresource, Closed bool
	// Apply is set for a server-side apply, and OptedIn by ?includeUninitialized=true.
	Apply, OptedIn bool
	// Unchanged is set if the object is sent back just as it is stored, and Stale if its resourceVersion is another.
	Unchanged, Stale bool
	// LetsGo is set if the writer is an observer, and does no more than the garbage collector does. DropsOnly is that for any writer.
	LetsGo, DropsOnly bool
	Policy            Policy
}

func (u Update) decide(o Object, now time.Time) (Decision, error) {
	if !o.Pending() {
		return u.decideVisible(o)
	}
	if u.Closed {
		return nil, ErrClosed
	}
	if u.Unchanged && !u.Apply && !u.Subresource { // So a key rotation or a storage migration rewrites every object.
		return Rewrite{o.same()}, nil
	}
	if !u.LetsGo {
		if permitted, err := u.MayInitialize(); err != nil {
			return nil, err
		} else if !permitted {
			return nil, ErrNotPermitted
		}
	}
	if u.Stale { // The store checks this too, but only after a mutator's denial would have failed the object.
		return nil, conflict("the object has been modified; please apply your changes to the latest version and try again")
	}

	next, err := u.answer(o, now)
	switch {
	case err != nil:
		return nil, err
	case next == o.State:
		return u.decideEdit(o)
	}
	if next.Result != nil && len(validation.ValidateFinalizers(u.Finalizers, nil)) == 0 {
		o.Finalizers = u.Finalizers
	}
	return o.moveTo(next)
}

// decideVisible keeps our marks off an object that is not pending. It may keep an annotation that it had before its server adopted this library.
func (u Update) decideVisible(o Object) (Decision, error) {
	leave := Leave{Next{Marks: Marks{}.WithChecksOf(o.Marks)}, true}
	switch {
	case !u.Sent.HasAnnotation:
	case o.Marks.HasAnnotation && o.Marks.Annotation == u.Sent.Annotation:
		leave.Marks = o.Marks
	default:
		if _, err := parseOutsider(u.Sent.Annotation); err != nil {
			return nil, err
		}
	}
	return leave, nil
}

// decideEdit decides a write that is no answer.
func (u Update) decideEdit(o Object) (Decision, error) {
	if u.Apply && !u.OptedIn && !u.Subresource {
		return nil, ErrAppliedAgain
	}
	s := o.State
	// An object that will never be revealed is open to all who may initialize, so that each can drop its finalizer.
	switch {
	case s == nil || s.Result != nil || o.Deleted != nil || u.LetsGo:
	case Frozen(s) && !u.DropsOnly:
		return nil, forbidden("it waits for its checks, so nothing may edit it, but to drop finalizers and owner references; delete it to begin again")
	case !u.mayTake(s.Pending[0], o.Namespace):
		return nil, forbidden("user %q cannot edit it during the turn of initializer %q, whose subjects are %s", u.User.GetName(), s.Head(), ListSubjects(s.Pending[0]))
	}
	// As after a mutating webhook's edit, the fields stay their creator's, whose next apply must meet no conflict.
	return Leave{o.same(), u.Apply && s != nil && s.Creator.Username == u.User.GetName()}, nil
}

// answer returns the state that follows from the annotation that was sent, which is the object's own if nothing changes.
func (u Update) answer(o Object, now time.Time) (*initialization.State, error) {
	old := o.State
	if u.Subresource || !u.Sent.HasAnnotation || u.Sent.Annotation == o.Marks.Annotation {
		return old, nil
	}
	if o.Unreadable != nil {
		return nil, conflict("its stored state cannot change here, and it can only be deleted: %v", o.Unreadable)
	}
	answer, err := parse(u.Sent.Annotation)
	switch {
	case err != nil:
		return nil, err
	case u.Role == Server:
		return skip(o, answer.Token, now)
	case answer.Token != "" && answer.Token != old.Token:
		return nil, conflict("the token in annotation %s is for another step or another object; this one now waits for initializer %q, so read it again",
			initialization.Annotation, old.Head())
	case answer.Pending == nil && answer.Result == nil && answer.Message == nil:
		return nil, invalid(`it needs "pending", "result" or "message"; to finish the last step, write "pending":[]`)
	}

	moves := answer.Pending != nil && !sameNames(answer.Pending, old.Pending)
	fails := answer.Result != nil && !equality.Semantic.DeepEqual(answer.Result, old.Result)
	reports := answer.Message != nil && plaintext.Line(*answer.Message) != old.Message
	switch head := old.Pending[0]; {
	case !moves && !fails && !reports:
		return old, nil
	case (moves || fails) && answer.Token == "":
		return nil, conflict("a change of pending or result must echo the token in annotation %s; read the object, edit the annotation and write it back",
			initialization.Annotation)
	case Frozen(old):
		return nil, forbidden("only the server ends the step %s; answer each check at the subresource %s", head.Name, initialization.ReviewSubresource)
	case !u.mayTake(head, o.Namespace):
		return nil, Turn{Step: head}.Admits(u.Writer, o.Namespace)
	}
	if err := old.CheckTurn(o.Deleted != nil, now); err != nil {
		return nil, conflict("%v", err)
	}
	if fails {
		return reject(old, answer.Result)
	}

	next := *old
	if reports {
		next.Message = plaintext.Line(*answer.Message)
	}
	if moves {
		err = u.move(&next, answer.Pending, now)
	}
	return &next, err
}
