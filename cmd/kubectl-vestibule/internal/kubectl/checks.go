package kubectl

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// checks returns those of a new object that has reached them, or of the last change to a live one.
func (s summary) checks() []initialization.Check {
	switch {
	case s.State != nil:
		return s.State.Checks
	case s.Change != nil:
		return s.Change.Checks
	}
	return nil
}

// atChecks reports whether the object has checks that can be answered.
func (s summary) atChecks() bool { return s.waits() && len(s.checks()) > 0 }

// passed reports whether a staged change lacks only a request that asks for it.
func (s summary) passed() bool {
	return s.Phase == phaseStaged && s.Change.Outcome == initialization.OutcomePassed
}

// openChecks returns the names of those that have no verdict.
func (s summary) openChecks() (names []string) {
	for _, check := range s.checks() {
		if check.Verdict == "" {
			names = append(names, check.Name)
		}
	}
	return names
}

// checksProgress says how far the open checks have come.
func checksProgress(checks []initialization.Check) string {
	var parts []string
	for _, check := range checks {
		switch {
		case check.Verdict != "":
		case len(check.Subjects) > 0:
			parts = append(parts, approvals(check)+" from "+rules.ListSubjects(check.Step))
		case check.Message != "":
			parts = append(parts, check.Message)
		}
	}
	return strings.Join(parts, "; ")
}

func approvals(check initialization.Check) string {
	return fmt.Sprintf("%d of %d approvals", len(check.By), max(check.Approvals, 1))
}

// changeIn returns what has become of the change that s has, given a later state of the object.
func (s summary) changeIn(later summary) summary {
	switch {
	case later.UID != s.UID:
		return s.removed()
	case later.Change == nil:
		later.Phase = phaseChanged
	case later.Change.ID != s.Change.ID:
		s.Phase, s.Message = phaseUnchanged, "another change has taken its place"
		return s
	case later.Change.Ended():
		later.Phase, later.Message = phaseUnchanged, later.Change.Message
	}
	return later
}

func (s summary) printChecks(w io.Writer, now time.Time) {
	printRow(w, "  CHECK", "VERDICT", "BY", "TIME LEFT", "ON TIMEOUT", "SUBJECTS", "MESSAGE")
	for _, check := range s.checks() {
		verdict, left := string(check.Verdict), "-"
		switch {
		case verdict != "":
		case !s.waits():
			verdict = "none"
		case len(check.Subjects) > 0:
			verdict, left = "Open, "+approvals(check), timeUntil(check.Deadline, now)
		default:
			verdict, left = "Open", timeUntil(check.Deadline, now)
		}
		printRow(w, "  "+check.Name, verdict, cmp.Or(strings.Join(check.By, ", "), "-"), left, onTimeout(check.Step),
			cmp.Or(rules.ListSubjects(check.Step), "called by the server"), cmp.Or(check.Message, "-"))
	}
}

func (s summary) printRecords(w io.Writer, now time.Time) {
	printRow(w, "  CHECK", "VERDICT", "BY", "REQUESTER", "TIME", "MESSAGE")
	for _, name := range slices.Sorted(maps.Keys(s.Records)) {
		record, verdict := s.Records[name], initialization.VerdictPassed
		if record.Skipped {
			verdict = initialization.VerdictSkipped
		} else if record.Override {
			verdict = initialization.VerdictOverridden
		}
		printRow(w, "  "+name, string(verdict), cmp.Or(strings.Join(record.By, ", "), "-"), record.Requester, moment(record.Time, now), cmp.Or(record.Message, "-"))
	}
}
