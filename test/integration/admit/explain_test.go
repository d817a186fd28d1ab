package admit

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/inspect/explain/explanation"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/test/integration/admit/scenario"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/vestibuletest"
)

// private never appears in a request or in the answer to a plain dry run.
const private = "private"

func registerExplained(o *options.AdmissionOptions) {
	onData := func(edit func(req *admit.Request, data map[string]string) error) admit.Func[corev1.ConfigMap] {
		return func(_ context.Context, req *admit.Request, obj, _ *corev1.ConfigMap) error {
			return edit(req, obj.Data)
		}
	}
	o.Register("First", admit.Plugin(admit.Mutate(configMaps, onData(func(req *admit.Request, data map[string]string) error {
		switch req.Name {
		case "edited", "refused":
			data["size"], data["added"] = "large", "yes"
			delete(data, "old")
			req.Warnf("old is\x1b[2J deprecated")
		case "hooked":
			if data["hook"] != "" {
				data["seen"] = data["hook"]
			}
		case "handed-over":
			data["size"], data[private] = private, private
		}
		return nil
	}))))
	o.Register("Idle", admit.Plugin(admit.Mutate(configMaps, onData(func(*admit.Request, map[string]string) error { return nil }))))
	o.Register("Second", admit.Plugin(
		admit.Mutate(configMaps, onData(func(req *admit.Request, data map[string]string) error {
			if req.Name == "handed-over" {
				data["size"] = "medium"
				delete(data, private)
			}
			return nil
		})),
		admit.Validate(configMaps, onData(func(req *admit.Request, data map[string]string) error {
			if req.Name == "refused" || data["refuse"] != "" {
				return errors.New("too large")
			}
			return nil
		})),
	))
}

func TestExplain(t *testing.T) {
	t.Parallel()
	program, err := cluster.Build(t.Context(), "cmd/kubectl-vestibule")
	testkit.Must(t, err)
	server := vestibuletest.Start(t, vestibuletest.Config{Admission: registerExplained})
	client := configMapClient(server.Admin())
	_, err = client.Create(t.Context(), configMap("stored", map[string]string{"kept": private}), metav1.CreateOptions{})
	testkit.Must(t, err)

	scenario.Serve(t, server.Admin(), map[string]admit.Admitter{
		"hook.example.com": admit.Mutate(configMaps, func(_ context.Context, _ *admit.Request, obj, _ *corev1.ConfigMap) error {
			if obj.Name == "hooked" {
				obj.Data["hook"] = "yes"
			}
			return nil
		}),
	})
	testkit.Eventually(t, func() error {
		got, err := client.Create(t.Context(), configMap("hooked", map[string]string{"a": "b"}), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && got.Data["hook"] == "" {
			return errors.New("the webhook was not called")
		}
		return err
	})

	tests := []struct {
		name, data, as string
		code           int
		want           string
	}{
		{"untouched", `{size: small}`, "", 0, `configmap/untouched (create, dry run)
  No plugin acted.
  Admitted. No initializer would run, and no check.
`},
		{"edited", `{size: small, old: "1"}`, "", 0, `configmap/edited (create, dry run)
  1. First (mutating)
     + data.added: "yes"
     - data.old: "1"
     - data.size: "small"
     + data.size: "large"
     warned: old is [2J deprecated
  Admitted. No initializer would run, and no check.
`},
		{"hooked", `{size: small}`, "", 0, `configmap/hooked (create, dry run)
  1. MutatingAdmissionWebhook (mutating)
     + data.hook: "yes"
  2. First (mutating again)
     + data.seen: "yes"
  Admitted. No initializer would run, and no check.
`},
		{"handed-over", `{size: small}`, "", 0, `configmap/handed-over (create, dry run)
  1. First (mutating)
     - data.size: "small"
     + data.size: (withheld)
     changed 1 field(s), withheld because the dry run does not return them
  2. Second (mutating)
     - data.size: (withheld)
     + data.size: "medium"
     changed 1 field(s), withheld because the dry run does not return them
  Admitted. No initializer would run, and no check.
`},
		{"refused", `{size: small}`, "", 2, `configmap/refused (create, dry run)
  1. First (mutating)
     - data.size: "small"
     + data.size: (withheld)
     changed 1 field(s), withheld because the dry run does not return them
     warned: old is [2J deprecated
  2. Second (validating)
     refused
  Refused by Second (403): configmaps "refused" is forbidden: Second: too large
`},
		{"stored", `{refuse: "yes"}`, "", 2, `configmap/stored (update, dry run)
  1. Second (validating)
     refused
  Refused by Second (403): configmaps "stored" is forbidden: Second: too large
`},
		{"edited", `{size: small}`, "nobody", 2, `configmap/edited (create, dry run)
  Refused by the server (403): configmaps is forbidden: User "nobody" cannot create resource "configmaps" in API group "" in the namespace "default"
`},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			explain := func(format ...string) string {
				args := []string{"explain", "-f-", "--kubeconfig=" + server.Kubeconfig(), "--cache-dir=" + t.TempDir(), "--as=" + test.as}
				cmd := exec.CommandContext(t.Context(), program, append(args, format...)...)
				cmd.Stdin = strings.NewReader("\ufeff# a comment\r\n---\r\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + test.name + "}, data: " + test.data + "}\r\n---\r\n")
				var stderr strings.Builder
				cmd.Stderr = &stderr
				out, err := cmd.Output()
				if code := cmd.ProcessState.ExitCode(); code != test.code {
					t.Errorf("exit code %d, want %d: %v: %s", code, test.code, err, &stderr)
				}
				return string(out)
			}
			testkit.Equal(t, "output", test.want, explain())
			if got := explain("-ojson"); strings.Contains(got, private) {
				t.Errorf("it shows what a dry run would not:\n%s", got)
			}
		})
	}

	t.Run("nothing is stored", func(t *testing.T) {
		list, err := client.List(t.Context(), metav1.ListOptions{})
		testkit.Must(t, err)
		if len(list.Items) != 1 || len(list.Items[0].Data) != 1 {
			t.Errorf("got %v, want only the first object, unchanged", list.Items)
		}
	})
	t.Run("only a dry run is explained", func(t *testing.T) {
		body, err := kubernetes.NewForConfigOrDie(server.Admin()).CoreV1().RESTClient().Post().Namespace("default").Resource("configmaps").
			SetHeader("Accept", explanation.MediaType+",application/json").Body(configMap("refused", map[string]string{"a": "b"})).DoRaw(t.Context())
		if !apierrors.IsForbidden(err) || strings.Contains(string(body), explanation.Kind) {
			t.Errorf("got %v, %s; want a plain 403", err, body)
		}
	})
}
