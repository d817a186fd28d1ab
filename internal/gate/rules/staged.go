package rules

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// Staged is all that is kept of a change. It is stored with the live object, under the annotation of a pending
// object's state, which no client can write. Storage takes it off whatever is read.
type Staged struct {
	initialization.Change `json:",inline"`
	// Sender is the requester in full. Senders names them and all who have sent the same change since.
	Sender  authenticationv1.UserInfo `json:"sender"`
	Senders []string                  `json:"senders"`
	// Request is a digest of the request that staged it.
	Request string  `json:"request,omitempty"`
	Content Content `json:"content,omitzero"`
}

// Content is what a change would make of its object.
type Content struct {
	// Version and Subresource are the request's.
	Version     string `json:"version"`
	Subresource string `json:"subresource,omitempty"`
	// Object is in its stored form, and Paths are the fields in which it differed from the live one, in Version.
	Object []byte `json:"object"`
	Paths  Paths  `json:"paths,omitempty"`
	// Unguarded is set if a check does not match the live object, whose guarded fields can then change while this waits.
	Unguarded bool `json:"unguarded,omitempty"`
}

// Paths is a set of fields, as a tree. A name without children stands for its whole value.
type Paths map[string]Paths

// envelope is the annotation that holds a Staged. It begins with hiddenPrefix in any format.
type envelope struct {
	Format int             `json:"format"`
	Staged json.RawMessage `json:"staged"`
}

const hiddenPrefix = `{"format":`

func readStaged(text string) (*Staged, error) {
	var e envelope
	if json.Unmarshal([]byte(text), &e) != nil || e.Format < 2 { // Its server had not adopted this library when a client wrote it.
		return nil, nil
	}
	if e.Format > initialization.Format {
		return nil, fmt.Errorf("its staged change has format %d, which takes a later release", e.Format)
	}
	var s *Staged
	if json.Unmarshal(e.Staged, &s) != nil || s == nil || s.ID == "" {
		return nil, nil
	}
	return s, nil
}

// stage returns the decision that stores s with the live object.
func (o Object) stage(s *Staged) (Decision, error) {
	next := *s
	next.Since = o.Since()
	marks, err := o.stagedMarks(next)
	if err == nil && marks != o.Marks && next.Since == "" {
		next.Since = o.ResourceVersion
		marks, err = o.stagedMarks(next)
	}
	return Stage{Next{Marks: marks}, new(next.Change)}, err // A held request keeps this, and must not keep the content.
}

// Since returns the resourceVersion after which only the marks have changed, or "" if the last write changed more.
func (o Object) Since() string {
	if o.Change == nil || o.Staged == nil || o.Staged.ID != o.Change.ID { // A client may have stored a summary that stands alone.
		return ""
	}
	return o.Change.Since
}

// IsCurrent reports whether a write that is based on a resourceVersion has missed nothing but marks. Since is from [Object.Since].
func IsCurrent(version, since, current string) bool {
	afterFirst, err := resourceversion.CompareResourceVersion(version, since)
	if err != nil || afterFirst < 0 {
		return false
	}
	afterLast, err := resourceversion.CompareResourceVersion(version, current)
	return err == nil && afterLast <= 0
}

func (o Object) stagedMarks(s Staged) (Marks, error) {
	summary := s.Change
	summary.Checks = slices.Clone(s.Checks)
	for i := range summary.Checks {
		c := &summary.Checks[i]
		c.UID, c.Content, c.Digest, c.Webhook, c.Caller = "", "", "", "", nil
	}
	text, err := json.Marshal(summary)
	marks := Marks{Checked: o.Marks.Checked, Staged: string(text)}
	switch {
	case err != nil:
		return marks, err
	case !s.Ended():
		marks.Waits = waitLabels(s.Checks, initialization.Staged)
	case s.Outcome == initialization.OutcomeRejected: // The digests stay, so that it gets the same refusal again.
		s.Content = Content{}
	case s.Since != "": // The state vouches for that, until the next write.
		s.Content = Content{}
	default:
		return marks, nil
	}

	s.Since = "" // The summary has it.
	text, err = json.Marshal(s)
	if err == nil && o.Staged != nil && o.Staged.ID == s.ID {
		var stored envelope
		if err = json.Unmarshal([]byte(o.Marks.Annotation), &stored); err == nil {
			text, err = keepUnknown(string(stored.Staged), o.Staged, text)
		}
	}
	if err == nil {
		text, err = json.Marshal(envelope{initialization.Format, text})
	}
	marks.Annotation, marks.HasAnnotation = string(text), true
	return marks, err
}

// with returns s with checks that have moved, and the outcome that follows from them.
func (s *Staged) with(checks []initialization.Check) *Staged {
	next := *s
	next.Checks, next.Outcome, next.Deadline = checks, "", nextDeadline(checks)
	switch status, cause := Failure(checks); {
	case status != nil && cause.Type == initialization.CauseCheckRejected:
		next.Outcome, next.Message = initialization.OutcomeRejected, status.Message
		next.Deadline = later(s.Deadline, checks[indexOfCheck(checks, cause.Field)].Deadline)
	case status != nil:
		next.Outcome, next.Message, next.Deadline = initialization.OutcomeTimedOut, status.Message, s.Deadline
	case allPassed(checks):
		var longest time.Duration
		for _, c := range checks {
			next.Deadline, longest = later(next.Deadline, c.Ended), max(longest, timeoutOf(c.Step))
		}
		next.Outcome, next.Deadline = initialization.OutcomePassed, next.Deadline.Add(longest)
	}
	return &next
}

// at returns s, which may be nil, as it is once its deadlines up to now have passed.
func (s *Staged) at(now time.Time) *Staged {
	if s == nil || s.Ended() {
		return s
	}
	if checks := lapse(s.Checks, now); checks != nil {
		s = s.with(checks)
	}
	if s.Outcome == initialization.OutcomePassed && !now.Before(s.Deadline) {
		return s.end(initialization.OutcomeExpired, "it passed its checks, but nobody sent it again in time")
	}
	return s
}

func (s *Staged) end(outcome initialization.Outcome, message string) *Staged {
	next := *s
	next.Outcome, next.Message = outcome, plaintext.Cut(message, initialization.MaxMessageBytes)
	return &next
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// tickStaged is a [Tick] of a live object.
func (o Object) tickStaged(now time.Time) (Decision, error) {
	switch due, ever := o.Due(); {
	case !ever || due.After(now):
		return Leave{Next: o.same()}, nil
	case o.Staged == nil || o.Staged.Ended(): // A client stored these labels before they were the server's.
		return Stage{Next: Next{Marks: Marks{Checked: o.Marks.Checked}}}, nil
	}
	return o.stage(o.Staged.at(now))
}

// NoRoom means that storage has refused a live object's next marks for their size. Ending the change frees the room of its content.
type NoRoom struct{}

func (NoRoom) decide(o Object, _ time.Time) (Decision, error) {
	if o.Staged == nil || o.Staged.Ended() {
		return Leave{Next: o.same()}, nil
	}
	marks, err := o.stagedMarks(*o.Staged.end(initialization.OutcomeWithdrawn, "it does not fit in storage together with the object"))
	return Stage{Next: Next{Marks: marks}}, err
}

// Withdraw ends a staged change, or lets a rejected one be sent again.
type Withdraw struct{ User user.Info }

func (w Withdraw) decide(o Object, now time.Time) (Decision, error) {
	s := o.Staged.at(now)
	if s == nil || s.Ended() && s.Outcome != initialization.OutcomeRejected {
		return nil, ErrNothingWaits
	}
	return o.stage(s.end(initialization.OutcomeWithdrawn, fmt.Sprintf("user %q withdrew it", w.User.GetName())))
}
