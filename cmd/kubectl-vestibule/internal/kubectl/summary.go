package kubectl

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
)

// phase is where an object stands.
type phase string

const (
	phasePending    phase = "Pending"
	phaseRevealed   phase = "Revealed"
	phaseFailed     phase = "Failed"
	phaseDeleted    phase = "Deleted"
	phaseUnreadable phase = "Unreadable"
	// phaseGone is for an object that left a watch, and that the user may not get.
	phaseGone phase = "Gone"

	// phaseStaged is for a live object with a change that waits. To a command that follows the change, it ends as one of the other two.
	phaseStaged    phase = "Staged"
	phaseChanged   phase = "Changed"
	phaseUnchanged phase = "Unchanged"
)

// summary is an object as the commands see it, and as --output prints it.
type summary struct {
	APIVersion string      `json:"apiVersion"`
	Kind       string      `json:"kind"`
	Namespace  string      `json:"namespace,omitempty"`
	Name       string      `json:"name"`
	UID        types.UID   `json:"uid"`
	Created    metav1.Time `json:"created"`
	Phase      phase       `json:"phase"`
	// Initializer is the one whose turn it is: number Step of Steps.
	Initializer string `json:"initializer,omitempty"`
	Step        int    `json:"step,omitempty"`
	Steps       int    `json:"steps,omitempty"`
	// Message is the progress, the reason for failure, or why the state is unreadable.
	Message    string                `json:"message,omitempty"`
	Finalizers []string              `json:"finalizers,omitempty"`
	State      *initialization.State `json:"state,omitempty"`
	// Change is the one that is staged on a live object, or the last that ended without taking effect.
	Change  *initialization.Change           `json:"change,omitempty"`
	Records map[string]initialization.Record `json:"records,omitempty"`

	target target
	// object is what was summarized.
	object *metav1.PartialObjectMetadata
}

func summarize(r resource, obj *metav1.PartialObjectMetadata) summary {
	r.namespace = obj.Namespace
	s := summary{
		APIVersion: r.GroupVersion().String(), Kind: r.kind, Namespace: obj.Namespace, Name: obj.Name, UID: obj.UID,
		Created: obj.CreationTimestamp, Initializer: obj.Labels[initialization.Label], Finalizers: obj.Finalizers,
		target: target{r, obj.Name}, object: obj,
	}
	state, err := initialization.Read(obj)
	switch {
	case err != nil:
		s.Phase, s.Message = phaseUnreadable, err.Error()
		return s
	case state == nil:
		return s.revealed()
	case state.Result != nil:
		s.Phase, s.Message = phaseFailed, state.Result.Message
	case obj.DeletionTimestamp != nil:
		s.Phase = phaseDeleted
	default:
		s.Phase, s.Message = phasePending, cmp.Or(checksProgress(state.Checks), state.Message)
	}
	s.State, s.Initializer = state, state.Head()
	s.Step, s.Steps = len(state.Done)+1, len(state.Done)+len(state.Pending)
	return s
}

// revealed completes the summary of a live object. A mark that cannot be read is not the server's, and counts for nothing.
func (s summary) revealed() summary {
	s.Phase = phaseRevealed
	s.Records, _ = initialization.ReadRecords(s.object)
	if s.Change, _ = initialization.ReadChange(s.object); s.Change == nil || s.Change.Ended() {
		return s
	}
	if s.Phase, s.Message = phaseStaged, checksProgress(s.Change.Checks); s.passed() {
		s.Message = "it has passed, and takes effect when it is sent again"
	}
	return s
}

func (s summary) live() bool  { return s.Phase == phaseRevealed || s.Phase == phaseStaged }
func (s summary) waits() bool { return s.Phase == phasePending || s.Phase == phaseStaged }

// removed returns the summary of an object that no longer exists.
func (s summary) removed() summary {
	if s.Phase != phaseFailed {
		s.Phase, s.Message = phaseDeleted, ""
	}
	return s
}

// step is, for example, "2/3 scan.example.com" or "check scan.example.com,approve.example.com".
func (s summary) step() string {
	switch {
	case s.passed():
		return "resend"
	case s.atChecks() && len(s.openChecks()) > 0:
		return "check " + strings.Join(s.openChecks(), ",")
	case s.State != nil:
		return fmt.Sprintf("%d/%d %s", s.Step, s.Steps, s.Initializer)
	case s.Initializer != "":
		return "?/? " + s.Initializer
	}
	return "-"
}

// awaited names what the object waits for, in a sentence.
func (s summary) awaited() string {
	switch {
	case s.passed():
		return "a resend"
	case len(s.openChecks()) > 0:
		return "check " + strings.Join(s.openChecks(), " and ")
	case s.Initializer == "" || s.Initializer == initialization.ChecksStep:
		return "its checks"
	}
	return s.Initializer
}

// creator is who asked for the create or the change.
func (s summary) creator() string {
	switch {
	case s.Change != nil:
		return s.Change.Requester
	case s.State == nil || s.State.Creator.Username == "":
		return "-"
	}
	return s.State.Creator.Username
}

// age is that of the create or the change.
func (s summary) age(now time.Time) string {
	switch {
	case s.Change != nil:
		return span(now.Sub(s.Change.Started))
	case s.Phase == phaseChanged:
		return "-"
	}
	return span(now.Sub(s.Created.Time))
}

// overdue reports whether a pending object's turn has ended, and the server has yet to act on that.
func (s summary) overdue(now time.Time) bool { return s.State.CheckTurn(false, now) != nil }

func (s summary) timeLeft(now time.Time) string {
	switch {
	case s.Phase == phaseStaged:
		return timeUntil(s.Change.Deadline, now)
	case s.Phase != phasePending || s.State.Deadline.IsZero():
		return "-"
	case s.overdue(now):
		return "overdue"
	}
	return span(s.State.Deadline.Sub(now))
}

// note is the message, after the phase unless that is the usual one.
func (s summary) note() string {
	if s.Phase == phasePending {
		return s.Message
	}
	return strings.TrimSuffix(string(s.Phase)+": "+s.Message, ": ")
}

// err says why the object will never be revealed or changed, or cannot be followed.
func (s summary) err() error {
	switch s.Phase {
	case phaseFailed:
		return refusedf("%s failed: %s", s.target, s.Message)
	case phaseDeleted:
		return refusedf("%s was deleted while it waited for %s", s.target, s.awaited())
	case phaseUnchanged:
		return refusedf("%s is not changed: %s", s.target, s.Message)
	case phaseUnreadable:
		return fmt.Errorf("%s: %s; delete the object and create it again", s.target, s.Message)
	}
	return nil
}

// stillWaits is the error of a command that ends before the create or the change does.
func (s summary) stillWaits(remark string) error {
	subject := s.target.String()
	if s.Phase == phaseStaged {
		subject = "the change to " + subject
	}
	return exitStatus{fmt.Errorf("%s still waits for %s%s", subject, s.awaited(), remark), exitTimedOut}
}
