package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

// A Happening is a kind of thing that people may later ask about.
type Happening string

// These are the reasons of Events.
const (
	WasStaged  Happening = "Staged"
	Approved   Happening = "Approved"
	Rejected   Happening = "Rejected"
	TimedOut   Happening = "TimedOut"
	Skipped    Happening = "Skipped"
	Overridden Happening = "Overridden"
	Bypassed   Happening = "Bypassed"
	WasDenied  Happening = "Denied"
	Withdrawn  Happening = "Withdrawn"
	Superseded Happening = "Superseded"
	Expired    Happening = "Expired"
	Applied    Happening = "Applied"
)

// News is one thing that a decision makes happen.
type News struct {
	What Happening
	// OfCheck is set if it concerns a check or a staged change, and not an initializer.
	OfCheck bool
	// Check is set if it has ended one.
	Check   *initialization.Check
	Message string
	// Routine is set for the pass of a quick check, which may come with every write.
	Routine bool
}

// NewsOf returns what a decision about an object makes happen. The actor is the user whose request it is.
func NewsOf(o Object, d Decision, actor string) []News {
	switch d := d.(type) {
	case Bypass:
		return []News{{What: Bypassed, Message: fmt.Sprintf("user %q left out initializers: %s", actor, d.Why)}}
	case Hold:
		if len(d.LeftOut) > 0 {
			return NewsOf(o, Bypass{Why: strings.Join(d.LeftOut, ",")}, actor)
		}
		return newsOfChecks(nil, d.State.Checks)
	case Fail:
		return newsOfCreate(cmp.Or(o.State, &initialization.State{Done: d.State.Done}), d.State, actor)
	case Commit:
		if d.Quick {
			news := newsOfChecks(nil, d.Passed)
			if o.Staged != nil && !o.Staged.Ended() {
				news = append(news, ofChange(Superseded, &o.Staged.Change, "is replaced by another"))
			}
			return news
		}
		return append(newsOfChecks(o.Staged.Checks, d.Passed), // A check may have lapsed before the server has looked.
			News{What: Applied, OfCheck: true, Message: fmt.Sprintf("the change by user %q took effect, sent by user %q", o.Staged.Requester, actor)})
	}
	if next := d.After(); o.State != nil && next.State != nil {
		return newsOfCreate(o.State, next.State, actor)
	} else if next.Marks.Staged != o.Marks.Staged {
		var change *initialization.Change
		if json.Unmarshal([]byte(next.Marks.Staged), &change) == nil && change != nil {
			return newsOfChange(o.Staged, cmp.Or(o.Change, &initialization.Change{}).ID, change)
		}
	}
	return nil
}

func newsOfCreate(old, next *initialization.State, actor string) []News {
	news := newsOfChecks(old.Checks, next.Checks)
	for i, done := range next.Done[len(old.Done):] {
		if done.Skipped {
			news = append(news, News{What: Skipped, Message: fmt.Sprintf("initializer %q timed out and was skipped, as its failurePolicy is Ignore", done.Name)})
		} else if len(old.Pending[i].Subjects) > 0 { // Any other step is routine.
			news = append(news, News{What: Approved, Message: fmt.Sprintf("user %q finished initializer %q", actor, done.Name)})
		}
	}
	if old.Result != nil || next.Result == nil {
		return news
	}
	if what, ok := map[metav1.CauseType]Happening{
		initialization.CauseRejected: Rejected, initialization.CauseTimedOut: TimedOut,
		initialization.CauseDenied: WasDenied, initialization.CauseWithdrawn: Withdrawn,
	}[Cause(next)]; ok {
		news = append(news, News{What: what, Message: next.Result.Message})
	}
	return news
}

func ofChange(what Happening, change *initialization.Change, text string) News {
	return News{What: what, OfCheck: true, Message: fmt.Sprintf("the change by user %q %s", change.Requester, text)}
}

func newsOfChange(old *Staged, summarized string, next *initialization.Change) (news []News) {
	tell := func(what Happening, change *initialization.Change, text string) {
		news = append(news, ofChange(what, change, text))
	}
	if old == nil || old.ID != next.ID {
		if next.Ended() && next.ID == summarized { // Only its summary is left.
			return nil
		}
		if last := old.at(next.Started); last != nil { // Its time may have run out before the server has looked.
			if news = newsOfChange(old, old.ID, &last.Change); !last.Ended() {
				tell(Superseded, &last.Change, "is replaced by another")
			}
		}
		if news = append(news, newsOfChecks(nil, next.Checks)...); !next.Ended() {
			tell(WasStaged, next, "waits for "+Awaited(next.Checks))
		}
		return news
	}
	news = newsOfChecks(old.Checks, next.Checks)
	switch {
	case old.Outcome == next.Outcome:
	case next.Outcome == initialization.OutcomeWithdrawn:
		tell(Withdrawn, next, "is withdrawn: "+next.Message)
	case next.Outcome == initialization.OutcomeExpired:
		tell(Expired, next, "has expired: "+next.Message)
	}
	return news
}

func newsOfChecks(old, next []initialization.Check) (news []News) {
	for _, c := range next {
		i := indexOfCheck(old, c.Name)
		if i >= 0 && c.Verdict == old[i].Verdict && len(c.By) == len(old[i].By) || isOpen(c) && len(c.By) == 0 {
			continue
		}
		n := News{What: Approved, OfCheck: true, Message: fmt.Sprintf("check %q passed%s", c.Name, byWhom(c)), Routine: c.Quick && c.Verdict == initialization.VerdictPassed}
		switch c.Verdict {
		case "":
			n.Message = fmt.Sprintf("check %q has %d of %d approvals%s", c.Name, len(c.By), c.Approvals, byWhom(c))
		case initialization.VerdictOverridden:
			n.What, n.Message = Overridden, fmt.Sprintf("check %q is overridden%s", c.Name, byWhom(c))
		case initialization.VerdictSkipped:
			n.What, n.Message = Skipped, fmt.Sprintf("check %q timed out and was skipped, as its failurePolicy is Ignore", c.Name)
		case initialization.VerdictRejected:
			n.What, n.Message = Rejected, fmt.Sprintf("check %q rejected it%s", c.Name, byWhom(c))
		case initialization.VerdictTimedOut:
			n.What, n.Message = TimedOut, fmt.Sprintf("check %q did not pass within %ds", c.Name, c.TimeoutSeconds)
		}
		if c.Message != "" {
			n.Message += ": " + c.Message
		}
		if !isOpen(c) {
			n.Check = &c
		}
		news = append(news, n)
	}
	return news
}
