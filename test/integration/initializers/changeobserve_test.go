package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/vestibule/vestibule/internal/testkit"
)

// This test is not parallel, so that it is alone in moving the counters.
func TestMetricsAndAuditOfChecks(t *testing.T) {
	const person, pushed, slow = "person.example.com", "pushed.example.com", "overdue.example.com"
	const subjects = ", subjects: [{kind: Group, name: sre}]"
	c := withChecks(sceneIn(t, shared, "verdicts", configMaps), person+subjects)
	data := func(value string) string { return fmt.Sprintf(`{"data":{"key":%q}}`, value) }
	events := func() (counts []float64) {
		for _, event := range []string{"Staged", "Applied", "Superseded", "Withdrawn"} {
			counts = append(counts, c.metric(fmt.Sprintf(`vestibule_changes_total{event=%q,resource="configmaps"}`, event)))
		}
		return counts
	}
	before := events()
	const open, staged = `{check="person.example.com",resource="configmaps"}`, `vestibule_staged_changes{resource="configmaps"}`

	patch := c.patch(data("approved"))
	testkit.Until(t, "the gauges show the change", func() bool {
		return c.metric(staged) == 1 && c.metric("vestibule_open_checks"+open) == 1 && c.metric("vestibule_oldest_open_check_age_seconds"+open) > 0 && c.metric("vestibule_held_creates") == 1
	})
	c.pass(c.bob, "one", person).want(http.StatusCreated)
	patch.want(http.StatusOK)

	c.try(c.alice, data("replaced")).want(http.StatusGatewayTimeout)
	c.try(c.alice, data("rejected")).want(http.StatusGatewayTimeout)
	c.refuse(c.carol, "one", person).want(http.StatusCreated)
	c.try(c.alice, data("overridden")).want(http.StatusGatewayTimeout)
	c.pass(c.user("root", "system:masters"), "one", person+"&override=true").want(http.StatusCreated)
	c.ivy.delete(c.reviewPath("one", "")).want(http.StatusOK)

	c.check(pushed + serveWebhook(t, admitWith(func(_ context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: request.Name == "one"}
	})))
	c.alice.merge(c.path("one"), data("scanned")).want(http.StatusOK)
	c.alice.post(c.path(), c.manifest("two")).want(http.StatusForbidden)
	c.check(slow + subjects + ", timeoutSeconds: 1")
	c.alice.merge(c.path("one"), data("late")).want(http.StatusGatewayTimeout)
	c.check(slow + subjects + ", timeoutSeconds: 1, failurePolicy: Ignore")
	c.alice.post(c.path(), c.manifest("three")).want(http.StatusCreated)

	const alices, server = `the change by user "alice" `, "system:apiserver"
	waits := func(check string) string {
		return fmt.Sprintf("staged=%swaits for check %q (0 of 1 approvals from Group sre)", alices, check)
	}
	want := []string{
		"one: alice: applied=" + alices + `took effect, sent by user "alice"`,
		"one: alice: applied=" + alices + `took effect, sent by user "alice"`,
		"one: alice: " + waits(slow), "one: alice: " + waits(person), "one: alice: " + waits(person), "one: alice: " + waits(person), "one: alice: " + waits(person),
		"one: alice: staged=" + alices + `waits for check "pushed.example.com"`,
		"one: alice: superseded=" + alices + "is replaced by another",
		`one: bob: approved=check "person.example.com" passed (by bob): fine`,
		`one: carol: rejected=check "person.example.com" rejected it (by carol): too many`,
		"one: ivy: withdrawn=" + alices + `is withdrawn: user "ivy" withdrew it`,
		`one: root: overridden=check "person.example.com" is overridden (by root): fine`,
		"one: " + server + `: approved=check "pushed.example.com" passed`,
		"one: " + server + `: timedout=check "overdue.example.com" did not pass within 1s`,
		"three: " + server + `: skipped=check "overdue.example.com" timed out and was skipped, as its failurePolicy is Ignore`,
		"two: " + server + `: rejected=check "pushed.example.com" rejected it`,
	}
	testkit.Eventually(t, func() error {
		if diff := cmp.Diff(want, auditedVerdicts(t)); diff != "" {
			return fmt.Errorf("the audit annotations (-want +got):\n%s", diff)
		}
		return nil
	})

	testkit.Equal(t, "the changes that were staged, applied, superseded and withdrawn", []float64{before[0] + 6, before[1] + 2, before[2] + 1, before[3] + 1}, events())
	for check, verdicts := range map[string][]string{person: {"Passed", "Rejected", "Overridden"}, pushed: {"Passed", "Rejected"}, slow: {"TimedOut", "Skipped"}} {
		for _, verdict := range verdicts {
			testkit.Equal(t, check+" "+verdict, 1, c.metric(fmt.Sprintf(`vestibule_check_duration_seconds_count{check=%q,resource="configmaps",verdict=%q}`, check, verdict)))
		}
	}
	testkit.Until(t, "the gauges are back", func() bool {
		return c.metric(staged)+c.metric("vestibule_open_checks"+open)+c.metric("vestibule_held_creates") == 0
	})
}

func auditedVerdicts(t *testing.T) (lines []string) {
	for _, event := range completedEvents(t, "verdicts") {
		who := event.User.Username
		if event.ImpersonatedUser != nil {
			who = event.ImpersonatedUser.Username
		}
		for key, value := range event.Annotations {
			if key, ours := strings.CutPrefix(key, "checks.vestibule.dev/"); ours {
				lines = append(lines, fmt.Sprintf("%s: %s: %s=%s", event.ObjectRef.Name, who, key, value))
			}
		}
	}
	slices.Sort(lines)
	return lines
}
