package configuration

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/hostapi/hosttest"
	"github.com/vestibule/vestibule/internal/testkit"
)

func storing(resources ...string) *observer {
	o := newObserver()
	for _, resource := range resources {
		o.countStorage(schema.ParseGroupResource(resource), true, 1)
	}
	return o
}

func parseObject(t *testing.T, text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	testkit.Must(t, yaml.Unmarshal([]byte(text), object))
	return object
}

func compiled(t *testing.T, items ...string) configuration {
	c, err := decode(parseObject(t, document("c", items...)))
	c.entries, c.object.Generation = newAdmitted().take(c, err), 1
	return c
}

func on(groups, resources string) string {
	return fmt.Sprintf(`rules: [{apiGroups: [%s], apiVersions: ["*"], resources: [%s]}]`, groups, resources)
}

// settle lets the servers write in turn until none has anything to write, and returns the number of writes.
func settle(t *testing.T, c configuration, servers ...*observer) (writes int) {
	reported := make([][]v1alpha1.StepStatus, len(servers))
	for range 5 {
		before := writes
		for i, server := range servers {
			var changed bool
			if c.object.Status, reported[i], changed = server.view().nextStatus(c, reported[i]); changed {
				writes++
			}
		}
		if writes == before {
			return writes
		}
	}
	t.Fatal("the servers fight over the status")
	return 0
}

func TestStatus(t *testing.T) {
	for name, c := range map[string]struct {
		rule    string
		servers [][]string
		want    []string // the reason of Ready, what it matches, and a part of the message
	}{
		"each server has a group":  {on("a, b", "cats, dogs"), [][]string{{"cats.a"}, {"dogs.b"}, {"eels.c"}}, []string{"InForce", "cats.a, dogs.b", ""}},
		"replicas disagree":        {on("a", "cats, dogs"), [][]string{{"cats.a", "dogs.a"}, {"cats.a"}}, []string{"InForce", "cats.a, dogs.a", ""}},
		"one resource is misspelt": {on("a", "cats, dog"), [][]string{{"cats.a", "dogs.a"}}, []string{"ResourceNotFound", "cats.a", `"dog" is not found in apiGroups ["a"] (did you mean dogs.a?)`}},
		"one group is misspelt":    {on("a, x", "cats"), [][]string{{"cats.a", "cats.b"}}, []string{"ResourceNotFound", "cats.a", `group "x" has none`}},
		"any group":                {on(`"*"`, "cats"), [][]string{{"cats.a"}, {"cats.b", "cats.c", "cats"}}, []string{"InForce", "cats, cats.a, cats.b and 1 more", ""}},
		"any resource":             {on("a", `"*"`), [][]string{{"cats.a", "dogs.a"}}, []string{"InForce", "*.a", ""}},
		"everything":               {onAll, [][]string{{"cats.a"}, {"dogs.b"}}, []string{"InForce", "*.*", ""}},
		"what a wildcard skips":    {on("vestibule.dev", `"*"`), [][]string{{"podpresets.vestibule.dev"}}, []string{"ResourceNotFound", "<none>", `"*" is not found`}},
		"a broken condition":       {when("object.spec.replicas >"), [][]string{{"cats.a"}, {"workloads.sample.vestibule.dev"}}, []string{"Invalid", "workloads.sample.vestibule.dev", "matchConditions[0].expression"}},
	} {
		t.Run(name, func(t *testing.T) {
			stored := compiled(t, "a "+c.rule)
			var servers []*observer
			for _, resources := range c.servers {
				servers = append(servers, storing(resources...))
			}
			settle(t, stored, servers...)
			ready := stored.object.Status.Conditions[0]
			if diff := cmp.Diff(c.want[:2], []string{ready.Reason, stored.object.Status.Matches}); diff != "" || !strings.Contains(ready.Message, c.want[2]) {
				t.Errorf("got the message %q, want %q in it\n%s", ready.Message, c.want[2], diff)
			}
		})
	}
}

func TestStatusAfterARestart(t *testing.T) {
	c, first := compiled(t, "a "+on("a", "cats, dogs")), storing("cats.a", "dogs.a")
	first.watches.Add(watched{schema.ParseGroupResource("cats.a"), "a.example.com"}, nil)
	settle(t, c, storing("cats.a", "dogs.a"), first)

	c.object.Status.Conditions[1].Message = "as another release words it"
	if writes := settle(t, c, storing("cats.a", "dogs.a"), storing("eels.b")); writes > 0 {
		t.Errorf("servers with nothing new made %d writes", writes)
	}

	c.object.Status.Initializers[0].Error = "an older release lacks a function"
	settle(t, c, storing("cats.a"))
	want := []v1alpha1.StepStatus{{Name: "a.example.com", Resources: []string{"cats.a"}, Watched: []string{"cats.a"}}}
	if diff := cmp.Diff(want, c.object.Status.Initializers); diff != "" {
		t.Error(diff)
	}
}

// This test reads a metric of the process, so it is not parallel.
func TestProblemsOfAFile(t *testing.T) {
	s := newStore(t, Options{Path: write(t, filepath.Join(t.TempDir(), "c.yaml"), document("c", "a "+on("a", "cat, dogs")))})
	seen, logger := storing("cats.a", "dogs.a"), ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true)))
	r := newReporter(s, seen)
	report := func(want ...float64) {
		t.Helper()
		r.reportLocal(klog.NewContext(t.Context(), logger), seen.view(), true)
		for i, reason := range []string{"ResourceNotFound", "NeverWatched"} {
			if got, err := testutil.GetGaugeMetricValue(problemCount.WithLabelValues(sourceFiles, reason)); err != nil || got != want[i] {
				t.Errorf("%s: got %v, %v; want %v", reason, got, err, want[i])
			}
		}
	}
	report(1, 1)
	seen.watches.Add(watched{schema.ParseGroupResource("dogs.a"), "a.example.com"}, nil)
	report(1, 0)
	log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
	for _, want := range []string{"did you mean cats.a?", "nobody has watched"} {
		if strings.Count(log, want) != 1 {
			t.Errorf("want %q once in the log:\n%s", want, log)
		}
	}
}

func TestAWriteIsCompiledOnceBeforeItIsAcknowledged(t *testing.T) {
	host, s := withHost(t, hosttest.Faults{}, time.Minute, Options{})
	testkit.Must(t, gates(t, run(t, s), "")())
	step := "a " + when("true")
	object := parseObject(t, document("c", step))
	testkit.Must(t, (&validator{store: s, seen: newObserver()}).Validate(t.Context(), admission.NewAttributesRecord(
		object, nil, object.GroupVersionKind(), "", "c", v1alpha1.InitializerConfigurations, "", admission.Create, nil, false, nil), objects))
	admitted, _ := s.admitted.cache.Get(digestOf(object))
	for _, status := range []string{"", "status: {observedGeneration: 1}"} {
		s.Expect(host.Put("c", initializers(step)+status))
		testkit.Must(t, gates(t, s, "a")())
		if !slices.Equal(admitted.([]*entry), s.current.Load().entries) {
			t.Errorf("with %q, it was compiled again while creates waited", status)
		}
	}
}
