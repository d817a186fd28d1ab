// Package rules is the state machine of a pending object and of a staged change: [Decide] takes the object and an event, and returns a decision.
// Admission asks it, storage carries the decision out, and no other package repeats a rule.
//
// It uses no client, clock or HTTP, and never changes what it is given. The stories in testdata show it at work.
package rules

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

// Decide returns what an event does to an object. An error is a [Violation], or is from one of the event's functions.
func Decide(o Object, event Event, now time.Time) (Decision, error) { return event.decide(o, now) }

// An Object is what the rules know of a stored object. The zero value is one that does not exist yet.
type Object struct {
	Marks Marks
	// State is nil unless the object is pending. Staged is nil unless it is live, and has a change that is staged, rejected, or has ended since the last write.
	// Unreadable says why it lacks one that it should have.
	State      *initialization.State
	Staged     *Staged
	Unreadable error
	// Change is the summary of a live object's last change.
	Change *initialization.Change

	Namespace, ResourceVersion string
	Finalizers                 []string
	Deleted                    *metav1.Time
}

// Read returns what the rules need of obj.
func Read(obj metav1.Object) Object {
	o := Object{Marks: MarksOf(obj)}
	if o.Pending() {
		o.State, o.Unreadable = initialization.Read(obj)
		o.Namespace, o.Finalizers, o.Deleted = obj.GetNamespace(), obj.GetFinalizers(), obj.GetDeletionTimestamp()
		return o
	}
	if o.Marks != o.Marks.Visible() {
		o.Staged, o.Unreadable = readStaged(o.Marks.Annotation)
	}
	o.Change, _ = initialization.ReadChange(obj) // One that a client stored counts for nothing.
	o.Namespace, o.ResourceVersion = obj.GetNamespace(), obj.GetResourceVersion()
	return o
}

// Pending reports whether the object is hidden.
func (o Object) Pending() bool { return o.Marks.HasLabel }

// An Event is a client's [Create], [Update], [Verdict] or [Withdraw], admission's [Finished], [Admitted] or [Denied],
// storage's [Change], or the server's [Tick], [WaitEnded], [SkipFailed], [NoRoom] or [Claim].
type Event interface {
	decide(o Object, now time.Time) (Decision, error)
}

// A Decision is one of the types below.
type Decision interface{ After() Next }

// Next is the state and the marks that an object has once a decision is carried out.
type Next struct {
	State *initialization.State
	Marks Marks
}

// After implements [Decision].
func (n Next) After() Next { return n }

type (
	// Leave lets a write through, and leaves the state as it is.
	Leave struct {
		Next
		// TakesFields is set if the writer may become the manager of the fields that it sets.
		TakesFields bool
	}
	// Rewrite stores a pending object just as it is, past every plugin.
	Rewrite struct{ Next }
	// Bypass lets a new object appear at once, although it has steps to wait for.
	Bypass struct {
		Next
		// Why names the steps, or says why none applies.
		Why string
	}
	// Hold hides a new object until its steps are done.
	Hold struct {
		Next
		// LeftOut names the configured steps that the creator's own list lacks.
		LeftOut []string
	}
	// Advance moves the state of an object that stays pending.
	Advance struct{ Next }
	// Reveal ends the object's initialization, provided that it is admitted as a create. Its state has no pending step, and is not stored.
	Reveal struct{ Next }
	// Fail gives the object its result. Nothing may stand in its way, so nothing else of the write is stored but the finalizers.
	Fail struct {
		Next
		Finalizers []string
	}
	// Release drops those finalizers of a failed or deleted object that may not hold it.
	Release struct {
		Next
		Finalizers []string
	}
	// Skip has the server send the update that moves past an expired step. That may be the reveal, so it must pass admission.
	Skip struct{ Next }
	// Delete has the server delete the object.
	Delete struct{ Next }
	// Stage changes the marks of a live object, and nothing else of it. The writer, if there is one, is told of Change.
	Stage struct {
		Next
		Change *initialization.Change
	}
	// Commit lets a write take effect whose checks have passed: a staged change, or one whose checks were all quick.
	Commit struct {
		Next
		Passed []initialization.Check
		Quick  bool
	}
)

// CarryOut makes obj what the decision says.
func CarryOut(d Decision, obj metav1.Object) {
	d.After().Marks.Stamp(obj)
	switch d := d.(type) {
	case Fail:
		obj.SetFinalizers(d.Finalizers)
	case Release:
		obj.SetFinalizers(d.Finalizers)
	case Reveal:
		DropCleanUp(obj)
	}
}

func (o Object) same() Next { return Next{o.State, o.Marks} }

// moveTo returns the decision that takes a pending object to a state.
func (o Object) moveTo(s *initialization.State) (Decision, error) {
	if s == o.State {
		return Leave{Next: o.same()}, nil
	}
	marks, err := o.marksFor(s)
	switch next := (Next{s, marks}); {
	case err != nil:
		return nil, err
	case s.Result != nil:
		return Fail{next, o.Finalizers}, nil
	case s.Head() == "":
		return Reveal{next}, nil
	default:
		return Advance{next}, nil
	}
}
