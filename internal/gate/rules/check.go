package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// This file has what the checks of a create and of a change have in common.

// open returns the needed checks. One that was open or answered for the same digest goes on as it is, and the others begin now, perhaps with a quick verdict.
func open(needed, earlier []initialization.Check, nonce string, now time.Time) []initialization.Check {
	checks := slices.Clone(needed)
	for i := range checks {
		c := &checks[i]
		if k := indexOfCheck(earlier, c.Name); k >= 0 && earlier[k].Digest == c.Digest {
			*c = earlier[k]
		} else {
			c.UID, c.Deadline = CheckUID(nonce, i), asStored(now).Add(timeoutOf(c.Step))
		}
	}
	return checks
}

// CheckUID returns the uid that an event with the nonce gives one of its needed checks.
func CheckUID(nonce string, index int) types.UID { return types.UID(nonce + "." + strconv.Itoa(index)) }

// AnswerQuickly gives a needed check the verdict of a call that was made before it opened.
func AnswerQuickly(c *initialization.Check, allowed bool, message string, now time.Time) {
	c.Verdict, c.Message, c.Ended = initialization.VerdictRejected, plaintext.Cut(message, initialization.MaxMessageBytes), asStored(now)
	if allowed {
		c.Verdict = initialization.VerdictPassed
	}
}

// lapse ends the checks whose time is up. It returns nil if none is.
func lapse(checks []initialization.Check, now time.Time) []initialization.Check {
	due := func(c initialization.Check) bool { return isOpen(c) && !now.Before(c.Deadline) }
	if !slices.ContainsFunc(checks, due) {
		return nil
	}
	checks = slices.Clone(checks)
	for i := range checks {
		if c := &checks[i]; due(*c) {
			c.Verdict, c.Ended, c.Caller = initialization.VerdictTimedOut, c.Deadline, nil
			if c.FailurePolicy == admissionregistrationv1.Ignore {
				c.Verdict = initialization.VerdictSkipped
			}
		}
	}
	return checks
}

func isOpen(c initialization.Check) bool { return c.Verdict == "" }

func hasFailed(c initialization.Check) bool {
	return c.Verdict == initialization.VerdictRejected || c.Verdict == initialization.VerdictTimedOut
}

func allPassed(checks []initialization.Check) bool {
	return !slices.ContainsFunc(checks, isOpen) && !slices.ContainsFunc(checks, hasFailed)
}

// nextDeadline returns the earliest of the open checks'.
func nextDeadline(checks []initialization.Check) (deadline time.Time) {
	for _, c := range checks {
		if isOpen(c) && (deadline.IsZero() || c.Deadline.Before(deadline)) {
			deadline = c.Deadline
		}
	}
	return deadline
}

// Failure returns the refusal that one of the checks stands for, and the cause. It returns nil if none has failed.
func Failure(checks []initialization.Check) (*metav1.Status, metav1.StatusCause) {
	i := slices.IndexFunc(checks, hasFailed)
	if i < 0 {
		return nil, metav1.StatusCause{}
	}
	c := checks[i]
	if c.Verdict == initialization.VerdictRejected {
		message := fmt.Sprintf("check %q rejected it%s: %s", c.Name, byWhom(c), cmp.Or(c.Message, "it gave no reason"))
		return &metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message},
			metav1.StatusCause{Type: initialization.CauseCheckRejected, Field: c.Name, Message: message}
	}
	status := timeout(fmt.Sprintf("check %q did not pass within %ds", c.Name, c.TimeoutSeconds))
	if c.Message != "" {
		status.Message += "; its last message was: " + c.Message
	}
	return &status, metav1.StatusCause{Type: initialization.CauseCheckTimedOut, Field: c.Name, Message: status.Message}
}

func byWhom(c initialization.Check) string {
	if len(c.By) == 0 {
		return ""
	}
	return " (by " + strings.Join(c.By, ", ") + ")"
}

// Awaited names the open checks, and who must answer each.
func Awaited(checks []initialization.Check) string {
	var parts []string
	for _, c := range checks {
		switch {
		case !isOpen(c):
		case len(c.Subjects) > 0:
			parts = append(parts, fmt.Sprintf("check %q (%d of %d approvals from %s)", c.Name, len(c.By), max(c.Approvals, 1), ListSubjects(c.Step)))
		case c.Message != "":
			parts = append(parts, fmt.Sprintf("check %q (%s)", c.Name, c.Message))
		default:
			parts = append(parts, fmt.Sprintf("check %q", c.Name))
		}
	}
	return strings.Join(parts, " and ")
}

// AwaitsApproval reports whether an open check is for named subjects, who may be people, and take hours.
func AwaitsApproval(checks []initialization.Check) bool {
	return slices.ContainsFunc(checks, func(c initialization.Check) bool { return isOpen(c) && len(c.Subjects) > 0 })
}

// recorded returns the annotation Checked once the checks have let the requester's write through.
func recorded(earlier, requester string, checks []initialization.Check) (string, error) {
	if len(checks) == 0 {
		return earlier, nil
	}
	var records map[string]initialization.Record
	if json.Unmarshal([]byte(earlier), &records) != nil || records == nil {
		records = map[string]initialization.Record{}
	}
	for _, c := range checks {
		records[c.Name] = initialization.Record{
			Requester: requester, By: append([]string{}, c.By...), Time: c.Ended, Message: c.Message,
			Skipped: c.Verdict == initialization.VerdictSkipped, Override: c.Verdict == initialization.VerdictOverridden,
		}
	}
	text, err := json.Marshal(records)
	return string(text), err
}

func indexOfCheck(checks []initialization.Check, name string) int {
	return slices.IndexFunc(checks, func(c initialization.Check) bool { return c.Name == name })
}

func timeoutOf(step initialization.Step) time.Duration {
	return time.Duration(step.TimeoutSeconds) * time.Second
}
