//go:build e2e

package standalone_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const configuration = `
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: both}
initializers:
- name: first.example.com
  rules: &rules
  - {apiGroups: [sample.vestibule.dev, example.com, ""], apiVersions: ["*"], resources: [workloads, widgets, configmaps]}
- name: second.example.com
  rules: *rules
`

// kind is a resource, with a manifest that leaves the metadata open.
type kind struct{ resource, manifest, field, description string }

func (k kind) named(name string) string {
	return fmt.Sprintf("metadata: {name: %s}\n%s", name, k.manifest)
}

var kinds = []kind{
	{"workloads", "apiVersion: sample.vestibule.dev/v1\nkind: Workload\nspec: {template: {spec: {containers: [{name: a, image: a}]}}}", "spec.template.spec.containers.image", "Container image name"},
	{"widgets", "apiVersion: example.com/v1\nkind: Widget\nspec: {size: 1}", "spec.size", "How big the widget is"},
	{"configmaps", "apiVersion: v1\nkind: ConfigMap\ndata: {a: b}", "data", "Data contains the configuration data"},
}

func TestKubectl(t *testing.T) {
	s := start(t)
	crd, err := os.ReadFile("../../integration/standalone/testdata/crds/widgets.yaml")
	cluster.Check(t, err)
	s.run(t, string(crd), "apply", "-f-")
	s.await(t, "widgets", "api-resources")
	for _, k := range kinds {
		s.run(t, k.named("old"), "apply", "-f-")
	}
	_, err = s.kubectl.RunWithInput(t.Context(), configuration, "apply", "-f-") // It warns that nobody watches for the steps.
	cluster.Check(t, err)

	for _, k := range kinds {
		t.Run(k.resource, func(t *testing.T) {
			s.await(t, k.description, "explain", k.resource+"."+k.field)
			s.await(t, k.description, "explain", k.resource+"."+k.field, "--output=plaintext-openapiv2")
			t.Run("apply", func(t *testing.T) { s.testApply(t, k, "apply") })
			t.Run("server-side apply", func(t *testing.T) { s.testApply(t, k, "apply", "--server-side") })
		})
	}
	s.await(t, "workload.sample.vestibule.dev/old", "get", "all", "-o=name")
	s.await(t, "yes", "auth", "can-i", "create", "workloads")
	s.await(t, "Active", "describe", "namespace", "default")
}

// testApply follows one object from its create to its deletion. The initializers are kubectl too.
func (s *server) testApply(t *testing.T, k kind, apply ...string) {
	const names = "-o=jsonpath={.items[*].metadata.name}"
	events := s.watch(t, k.resource)
	expect(t, "the first event", <-events, "ADDED old")

	applied := make(chan string, 1)
	go func() {
		out, err := s.try(t.Context(), k.named("new"), append(apply, "-f-", "-o=jsonpath={.metadata.labels}")...)
		if err != nil {
			out = err.Error()
		}
		applied <- out
	}()

	trail := "after"
	for _, initializer := range []string{"first", "second"} {
		mine := "-l=" + initialization.Label + "=" + initializer + ".example.com"
		text := s.await(t, "token", "get", k.resource, mine, `-o=jsonpath={.items[*].metadata.annotations.vestibule\.dev/initializers}`)
		expect(t, "the ordinary list", s.run(t, "", "get", k.resource, names), "old")
		expect(t, "the pending list", s.run(t, "", "get", k.resource, "-l="+initialization.Label, names), "new")
		if _, err := s.try(t.Context(), "", "get", k.resource, "new"); err == nil || !strings.Contains(err.Error(), initializer+".example.com") {
			t.Errorf("a get by name does not say what the object waits for: %v", err)
		}
		if len(applied) > 0 {
			t.Fatalf("apply returned before %s had finished: %s", initializer, <-applied)
		}

		trail += "-" + initializer
		s.run(t, "", "label", "--overwrite", k.resource, mine, "trail="+trail)
		var state initialization.State
		cluster.Check(t, json.Unmarshal([]byte(text), &state))
		answer, err := json.Marshal(initialization.State{Pending: state.Pending[1:], Token: state.Token})
		cluster.Check(t, err)
		s.run(t, "", "annotate", "--overwrite", k.resource, mine, initialization.Annotation+"="+string(answer))
	}
	expect(t, "what apply returned", <-applied, `{"trail":"after-first-second"}`)
	expect(t, "the ordinary list", s.run(t, "", "get", k.resource, names), "new old")

	s.await(t, "trail=after-first-second", "describe", k.resource, "new")
	s.run(t, k.named("new"), append(apply, "-f-")...)
	s.run(t, k.named("new"), "delete", "-f-")
	expect(t, "the second event", <-events, "ADDED new after-first-second")
	expect(t, "the third event", <-events, "DELETED new after-first-second")
}

// watch returns an ordinary watcher's events: the type, the name, and the label "trail".
func (s *server) watch(t *testing.T, resource string) <-chan string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	cmd, err := s.kubectl.Command(ctx, "get", resource, "--watch", "--output-watch-events",
		`-o=jsonpath={.type} {.object.metadata.name} {.object.metadata.labels.trail}{"\n"}`)
	cluster.Check(t, err)
	out, err := cmd.StdoutPipe()
	cluster.Check(t, err)
	cluster.Check(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait() // It was killed.
	})
	events := make(chan string, 100)
	go func() {
		defer close(events)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			events <- lines.Text()
		}
	}()
	return events
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got = strings.TrimSpace(got); got != want {
		t.Fatalf("%s is %q, want %q", what, got, want)
	}
}
