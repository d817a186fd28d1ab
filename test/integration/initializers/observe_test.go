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

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

// metric returns the value of one series, and 0 if there is none.
func (s *scene) metric(series string) float64 {
	s.t.Helper()
	for line := range strings.Lines(string(s.admin.get("/metrics").want(http.StatusOK).body)) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			testkit.Must(s.t, err)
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
	testkit.Until(t, "the gauges show both objects", func() bool {
		return s.metric("vestibule_pending_objects"+labels) == 2 && s.metric("vestibule_oldest_pending_age_seconds"+labels) > 0 && s.metric("vestibule_held_creates") == 1
	})
	s.finish(s.ivy, "revealed").want(http.StatusOK)
	create.want(http.StatusCreated)
	s.answer(s.ivy, "rejected", `{"token":"TOKEN","result":{"message":"no"}}`).want(http.StatusOK)
	s.admin.post(s.path(), s.manifest(claim("bypassed"))).want(http.StatusCreated)

	testkit.Until(t, "each outcome is counted once", func() bool {
		return slices.Equal([]float64{before[0] + 1, before[1] + 1, before[2] + 1}, []float64{outcome("revealed"), outcome("rejected"), outcome("bypassed")})
	})
	testkit.Until(t, "the gauges are back", func() bool {
		return s.metric("vestibule_pending_objects"+labels)+s.metric("vestibule_held_creates") == 0
	})
	for initializer, outcomes := range map[string][]string{watched: {"finished", "rejected"}, slow: {"skipped"}} {
		for _, outcome := range outcomes {
			testkit.Equal(t, initializer+" "+outcome, 1,
				s.metric(fmt.Sprintf(`vestibule_step_duration_seconds_count{initializer=%q,outcome=%q,resource="configmaps"}`, initializer, outcome)))
		}
	}

	const rejection = `failed=initializer "watched.example.com" rejected the object: no`
	want := []string{
		"bypassed: create by admin: bypassed=watched.example.com,slow.example.com",
		"rejected: create by alice: gated=watched.example.com,slow.example.com",
		"rejected: delete by system:apiserver: " + rejection,
		"rejected: patch by ivy: " + rejection,
		"rejected: patch by ivy: " + strings.Replace(rejection, "failed", "rejected", 1),
		"revealed: create by alice: gated=watched.example.com,slow.example.com",
		"revealed: create by alice: held=true",
		"revealed: patch by system:apiserver: revealed=true",
		"revealed: patch by system:apiserver: skipped=slow.example.com",
	}
	testkit.Until(t, "the events are written", func() bool { return len(audited(t)) >= len(want) })
	testkit.Equal(t, "the audit annotations", want, audited(t))
}

// This test is not parallel, so that it is alone in moving the counters.
func TestMetricsAndAuditShowWhatTheCreatorGot(t *testing.T) {
	s := sceneIn(t, shared, "replies", kind{"example.com/v1", "Volume", "volumes", "spec: {size: 1}"}, stepA)
	counts := func() (counts []float64) {
		for _, series := range [][2]string{{"POST", "201"}, {"POST", "403"}, {"POST", "504"}, {"GET", "200"}} {
			counts = append(counts, s.metric(fmt.Sprintf(
				`apiserver_request_total{code=%q,component="apiserver",dry_run="",group="example.com",resource="volumes",scope="resource",subresource="",verb=%q,version="v1"}`,
				series[1], series[0])))
		}
		return counts
	}
	want := counts()
	answer := func(name, annotation string) response { // It makes no GET.
		create := s.alice.start(http.MethodPost, s.path(), jsonType, s.manifest(name))
		var list unstructured.UnstructuredList
		testkit.Until(t, name+" is stored", func() bool {
			testkit.Must(t, list.UnmarshalJSON(s.admin.get(s.path()+"?labelSelector="+initialization.Label).body))
			return len(list.Items) == 1
		})
		state, err := initialization.Read(&list.Items[0])
		testkit.Must(t, err)
		s.answer(s.ivy, name, strings.ReplaceAll(annotation, "TOKEN", state.Token)).want(http.StatusOK)
		return <-create.reply
	}
	answer("revealed", list()).want(http.StatusCreated)
	answer("rejected", rejection("no")).want(http.StatusForbidden)
	s.alice.post(s.path()+"?timeout=3s", s.manifest("slow")).want(http.StatusGatewayTimeout)

	var codes []string
	testkit.Until(t, "the events are written", func() bool {
		codes = nil
		for _, event := range completedEvents(t, "replies") {
			if event.Verb == "create" && event.ObjectRef.Resource == "volumes" {
				codes = append(codes, fmt.Sprint(event.ObjectRef.Name, " ", event.ResponseStatus.Code))
			}
		}
		return len(codes) >= 3
	})
	slices.Sort(codes)
	testkit.Equal(t, "the audited replies", []string{"rejected 403", "revealed 201", "slow 504"}, codes)
	testkit.Equal(t, "the counts of 201, 403, 504 and GET", []float64{want[0] + 1, want[1] + 1, want[2] + 1, want[3]}, counts())
}

func completedEvents(t *testing.T, namespace string) (events []auditv1.Event) {
	data, err := os.ReadFile(auditLog)
	testkit.Must(t, err)
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var event auditv1.Event
		testkit.Must(t, json.Unmarshal(line, &event))
		if event.Stage == auditv1.StageResponseComplete && event.ObjectRef.Namespace == namespace {
			events = append(events, event)
		}
	}
	return events
}

func audited(t *testing.T) (lines []string) {
	for _, event := range completedEvents(t, "audit") {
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
