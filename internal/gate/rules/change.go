package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/initialization"
)

// maxSenders is how many users may send one change. Each is recorded, since none of them may pass it.
const maxSenders = 64

// Change is a write to a live object that has passed admission, with the checks that it needs.
type Change struct {
	User user.Info
	// Needed have their digests, and have not begun, but for quick ones.
	Needed []initialization.Check
	// Stageable is set for a request to the resource, its status or its scale.
	Stageable bool
	// Unchanged is set if the write changes nothing, and Deletes if the object has a deletion timestamp after it.
	Unchanged, Deletes bool
	// Crowded is set if the written object would not fit in storage together with the change that is staged.
	Crowded bool

	// Request is a digest of the request. Replays is the ID of the change for which it was held, if it is being run again.
	Request, Replays string
	// Nonce is random.
	Nonce   string
	Content Content
	// Varies names a guarded field to which the write gives another value than the staged change does, if there is one.
	Varies func(*Staged) string
}

func (c Change) decide(o Object, now time.Time) (Decision, error) {
	s := o.Staged.at(now)
	live := s != nil && !s.Ended()
	again := live && (s.ID == c.Replays || s.Request != "" && s.Request == c.Request)
	same := s != nil && sameChecks(s.Checks, c.Needed, func(c initialization.Check) string { return c.Content })
	switch {
	case c.Replays != "" && s != nil && s.ID == c.Replays && !live:
		return o.stage(s)
	case c.Replays != "" && o.Change != nil && o.Change.ID == c.Replays && !live:
		return Stage{o.same(), o.Change}, nil
	case len(c.Needed) == 0 && again: // Its checks are configured no more.
		return Commit{Next: Next{Marks: Marks{Checked: o.Marks.Checked}}}, nil
	case len(c.Needed) == 0:
		return c.letThrough(o, s, now)
	case o.Unreadable != nil:
		return nil, forbidden("the write needs %s, and this server cannot stage it: %v", NameChecks(c.Needed), o.Unreadable)
	case c.Deletes:
		return nil, forbidden("the write needs %s, and an object that is being deleted is checked no more", NameChecks(c.Needed))
	case !c.Stageable:
		return nil, forbidden("the write needs %s, and only one to the resource, its status or its scale can wait for a check", NameChecks(c.Needed))
	case c.Replays != "" && !again:
		return nil, ErrSuperseded
	case live && (same || again):
		return c.join(o, s, same, now)
	case live && s.Requester != c.User.GetName():
		return nil, ErrTaken
	case same && s.Outcome == initialization.OutcomeRejected && now.Before(s.Deadline) &&
		sameChecks(s.Checks, c.Needed, func(c initialization.Check) string { return c.Digest }):
		return Stage{o.same(), &s.Change}, nil
	}
	name, checks := c.User.GetName(), open(c.Needed, nil, c.Nonce, now)
	if allPassed(checks) {
		checked, err := recorded(o.Marks.Checked, name, checks)
		return Commit{Next{Marks: Marks{Checked: checked}}, checks, true}, err
	}
	s = &Staged{
		Change: initialization.Change{ID: c.Nonce, Requester: name, Started: asStored(now)},
		Sender: UserInfo(c.User), Senders: []string{name}, Request: c.Request, Content: c.Content,
	}
	return o.stage(s.with(checks))
}

// join decides a change that is staged already. Unless it is the same, its checks or the object have changed since.
func (c Change) join(o Object, s *Staged, same bool, now time.Time) (Decision, error) {
	next := *s
	if !same {
		if field := c.Varies(s); field != "" {
			return o.stage(s.end(initialization.OutcomeWithdrawn, fmt.Sprintf(
				"the guarded field %s gets another value each time the request runs, so no check can pass it; set it in the request, make the mutator that sets it idempotent, or leave it out of the check's fields", field)))
		}
		next.Content = c.Content
	}
	checks := open(c.Needed, s.Checks, c.Nonce, now)
	if allPassed(checks) {
		checked, err := recorded(o.Marks.Checked, s.Requester, checks)
		return Commit{Next{Marks: Marks{Checked: checked}}, checks, false}, err
	}
	if name := c.User.GetName(); !slices.Contains(s.Senders, name) {
		if len(s.Senders) == maxSenders {
			return nil, forbidden("%d users have sent this change, which is the limit; send it again when it has passed", maxSenders)
		}
		next.Senders = append(slices.Clip(s.Senders), name)
	}
	return o.stage(next.with(checks))
}

// letThrough decides a write that needs no check. What is staged stays, if it can.
func (c Change) letThrough(o Object, s *Staged, now time.Time) (Decision, error) {
	if c.Unchanged || o.Unreadable != nil {
		return Leave{Next: o.same()}, nil
	}
	switch {
	case s == nil && (o.Change == nil || !o.Change.Ended()):
		return Leave{Next: Next{Marks: Marks{Checked: o.Marks.Checked}}}, nil
	case s == nil || s.Outcome == initialization.OutcomeRejected && (c.Crowded || !now.Before(s.Deadline)):
		summary := *cmp.Or(o.Change, &initialization.Change{})
		summary.Since = ""
		text, err := json.Marshal(summary)
		return Leave{Next: Next{Marks: Marks{Checked: o.Marks.Checked, Staged: string(text)}}}, err
	case !s.Ended() && c.Deletes:
		s = s.end(initialization.OutcomeWithdrawn, "the object is being deleted")
	case !s.Ended() && c.Crowded:
		s = s.end(initialization.OutcomeWithdrawn, "the object has grown, and does not fit in storage together with the change")
	}
	marks, err := o.stagedMarks(*s) // It has no Since.
	return Leave{Next: Next{Marks: marks}}, err
}

func sameChecks(a, b []initialization.Check, digest func(initialization.Check) string) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(c initialization.Check) bool {
		i := indexOfCheck(b, c.Name)
		return i < 0 || digest(b[i]) != digest(c)
	})
}

// NameChecks lists the checks for people.
func NameChecks(checks []initialization.Check) string {
	names := make([]string, len(checks))
	for i, c := range checks {
		names[i] = strconv.Quote(c.Name)
	}
	if len(names) == 1 {
		return "check " + names[0]
	}
	return "checks " + strings.Join(names, ", ")
}
