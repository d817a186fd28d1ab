package initializers_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// metric returns the value of one series, and 0 if there is none.
func (s *scene) metric(series string) float64 {
	s.t.Helper()
	for line := range strings.Lines(string(s.admin.get("/metrics").want(http.StatusOK).body)) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			must(s.t, err)
			return value
		}
	}
	return 0
}

// This test is not parallel, so that it is alone in moving the counters.
func TestMetricsAndAudit(t *testing.T) {
	const watched, slow = "watched.example.com", "slow.example.com"
	s := sceneIn(t, shared, "audit", configMaps, watched, slow+", timeoutSeconds: 1, failurePolicy: Ignore")
	outcome := func(name string) float64 {
		return s.metric(fmt.Sprintf(`vestibule_initializations_total{outcome=%q,resource="configmaps"}`, name))
	}
	before := []float64{outcome("revealed"), outcome("rejected"), outcome("bypassed")}

	create := s.hold("revealed")
	s.stage("rejected")
	const labels = `{initializer="watched.example.com",resource="configmaps"}`
	eventually(t, "the gauges show both objects", func() bool {
		return s.metric("vestibule_pending_objects"+labels) == 2 && s.metric("vestibule_oldest_pending_age_seconds"+labels) > 0 && s.metric("vestibule_held_creates") == 1
	})
	s.finish(s.ivy, "revealed").want(http.StatusOK)
	create.want(http.StatusCreated)
	s.answer(s.ivy, "rejected", `{"token":"TOKEN","result":{"message":"no"}}`).want(http.StatusOK)
	s.admin.post(s.path(), s.manifest(claim("bypassed"))).want(http.StatusCreated)

	eventually(t, "each outcome is counted once", func() bool {
		return slices.Equal([]float64{before[0] + 1, before[1] + 1, before[2] + 1}, []float64{outcome("revealed"), outcome("rejected"), outcome("bypassed")})
	})
	eventually(t, "the gauges are back", func() bool {
		return s.metric("vestibule_pending_objects"+labels)+s.metric("vestibule_held_creates") == 0
	})
	for initializer, outcomes := range map[string][]string{watched: {"finished", "rejected"}, slow: {"skipped"}} {
		for _, outcome := range outcomes {
			equal(t, initializer+" "+outcome, 1,
				s.metric(fmt.Sprintf(`vestibule_step_duration_seconds_count{initializer=%q,outcome=%q,resource="configmaps"}`, initializer, outcome)))
		}
	}

	const rejection = `failed=initializer "watched.example.com" rejected the object: no`
	want := []string{
		"bypassed: create by admin: bypassed=watched.example.com,slow.example.com",
		"rejected: create by alice: gated=watched.example.com,slow.example.com",
		"rejected: delete by system:apiserver: " + rejection,
		"rejected: patch by ivy: " + rejection,
		"revealed: create by alice: gated=watched.example.com,slow.example.com",
		"revealed: create by alice: held=true",
		"revealed: patch by system:apiserver: revealed=true",
		"revealed: patch by system:apiserver: skipped=slow.example.com",
	}
	eventually(t, "the events are written", func() bool { return len(audited(t)) >= len(want) })
	equal(t, "the audit annotations", want, audited(t))
}

func audited(t *testing.T) (lines []string) {
	data, err := os.ReadFile(auditLog)
	must(t, err)
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var event auditv1.Event
		must(t, json.Unmarshal(line, &event))
		who := event.User.Username
		if event.ImpersonatedUser != nil {
			who = event.ImpersonatedUser.Username
		}
		for key, value := range event.Annotations {
			if key, ours := strings.CutPrefix(key, "initializers.vestibule.dev/"); ours {
				lines = append(lines, fmt.Sprintf("%s: %s by %s: %s=%s", event.ObjectRef.Name, event.Verb, who, key, value))
			}
		}
	}
	slices.Sort(lines)
	return lines
}
