package kubectl

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/vestibule/vestibule/initialization"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// secondOfThree returns an object that is 20 seconds into its second step.
func secondOfThree(t *testing.T, edit func(*initialization.State)) summary {
	created := now.Add(-time.Minute)
	state := &initialization.State{
		Done: []initialization.DoneStep{{Name: "pin.example.com", Started: created, Finished: created.Add(40 * time.Second), Skipped: true}},
		Pending: []initialization.Step{
			{Name: "scan.example.com", TimeoutSeconds: 60, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "security", Name: "scanner"}}},
			{Name: "sidecar.example.com", TimeoutSeconds: 300, FailurePolicy: "Ignore"},
		},
		Started: now.Add(-20 * time.Second), Deadline: now.Add(40 * time.Second),
		Creator: authenticationv1.UserInfo{Username: "alice"}, Message: "layer 3 of 7",
	}
	edit(state)
	annotation, err := json.Marshal(state)
	if err != nil {
		t.Fatal(err)
	}
	return summarize(resource{GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, kind: "ConfigMap"},
		&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web", CreationTimestamp: metav1.NewTime(created),
			Labels:      map[string]string{initialization.Label: state.Head()},
			Annotations: map[string]string{initialization.Annotation: string(annotation)},
		}})
}

func TestTimeline(t *testing.T) {
	var out strings.Builder
	d := description{secondOfThree(t, func(*initialization.State) {}), &access{User: "bob", Subject: true, MissingVerbs: []string{"initialize"}}, content{}}
	if err := d.print(&out, now); err != nil {
		t.Fatal(err)
	}
	want := `Name:       configmap/web
Namespace:  shop
Created:    2026-01-02T03:03:05Z (60s ago)
Creator:    alice
Status:     Pending
Message:    layer 3 of 7
Steps:
  STEP                     STATE    TIME                  ON TIMEOUT  SUBJECTS
  1/3 pin.example.com      skipped  took 40s              -           -
  2/3 scan.example.com     running  20s so far, 40s left  fail        ServiceAccount security/scanner
  3/3 sidecar.example.com  to come  up to 5m              skip        any
Diagnosis:
  User "bob" lacks a role that grants initialize on configmaps.
  To check the initializer's access, add --as with the user that it runs as.
  scan.example.com has seen the object: the message above is its last report.
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNoControlCodeIsPrinted(t *testing.T) {
	const codes = "a\x1b[2J\r\n\t\a\x7f\u009b\u202eb"
	for _, result := range []*metav1.Status{nil, {Message: codes}} {
		s := secondOfThree(t, func(state *initialization.State) {
			state.Message, state.Creator.Username, state.Pending[0].Subjects[0].Name, state.Result = codes, codes, codes, result
		})
		s.target.name = codes
		streams, _, out, _ := genericiooptions.NewTestIOStreams()
		for _, f := range []format{"", formatJSON, formatYAML} {
			o := &pendingOptions{program: &program{IOStreams: streams, format: f, clock: clocktesting.NewFakePassiveClock(now)}}
			if err := o.printer()(s); err != nil {
				t.Fatal(err)
			}
		}
		shown := content{Object: &unstructured.Unstructured{Object: map[string]any{codes: codes, "lines": "a\n\tb\n"}}}
		if err := (description{s, &access{User: codes}, shown}).print(out, now); err != nil {
			t.Fatal(err)
		}
		shown.OldObject = &unstructured.Unstructured{Object: map[string]any{codes: "b" + codes}}
		change := staged(t, initialization.Change{Requester: codes, Checks: []initialization.Check{{Step: initialization.Step{Name: codes}, By: []string{codes}, Message: codes}}})
		change.Records = map[string]initialization.Record{codes: {Requester: codes, Message: codes}}
		if err := (description{change, nil, shown}).print(out, now); err != nil {
			t.Fatal(err)
		}
		(&progress{w: out}).show(s, now)
		warningPrinter{out}.HandleWarningHeader(299, "", codes)
		if strings.ContainsFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || strings.Contains(out.String(), "\n\t") {
			t.Errorf("printed %q", out)
		}
	}
}

func TestProgress(t *testing.T) {
	s := secondOfThree(t, func(*initialization.State) {})
	for width, want := range map[int]string{
		0:  "Waiting for 2/3 scan.example.com (time left: 40s): layer 3 of 7\n",
		54: "\r\x1b[KWaiting for 2/3 scan.example.com (time left: 40s):…\r\x1b[KWaiting for 2/3 scan.example.com (time left: 39s):…\r\x1b[K",
	} {
		var out strings.Builder
		p := &progress{w: &out, width: width}
		p.show(s, now)
		p.show(s, now.Add(time.Second))
		p.clear()
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Errorf("width %d (-want +got):\n%s", width, diff)
		}
	}
}

func TestMistakesNeedNoServer(t *testing.T) {
	for line, want := range map[string]string{
		"describe":                  "name one object as TYPE/NAME",
		"wait a/b/c":                "name one object as TYPE/NAME",
		"pending -o wide":           "the formats are json and yaml",
		"approve a/b --step=":       "--step is empty",
		"approve a/b --dry-run=yes": `give "none" or "server"`,
		"reject a/b":                "give a --reason",
		"approve a/b --override":    "recorded with the override",
		"resend a/b --timeout=-1s":  "--timeout is negative",
		"wait a/b --timeout=-1s":    "--timeout is negative",
		"explain":                   "name a manifest with -f",
		"explain -f -":              "document 1: an object needs an apiVersion and a kind",
		"aprove":                    "Did you mean this? approve",
	} {
		streams, in, _, errOut := genericiooptions.NewTestIOStreams()
		in.WriteString("kind: ConfigMap")
		args := append(strings.Fields("kubectl-vestibule "+line), "--kubeconfig="+t.TempDir()+"/missing")
		if code := Run(t.Context(), args, streams); code != exitError || !strings.Contains(errOut.String(), want) {
			t.Errorf("%s: exit code %d and %q, want 1 and %q", line, code, errOut, want)
		}
	}
}
