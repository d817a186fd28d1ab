//go:build e2e && unix

package kubectl

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

// TestProtocolRecipe runs the initializer of docs/initializers/protocol.md as the page has it.
func TestProtocolRecipe(t *testing.T) {
	jq, err := cluster.Find("jq")
	cluster.Check(t, err)
	s, _ := startImpatient(t)
	s.namespace = "default"
	s.apply(`
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: review}
initializers:
- name: review.example.com
  rules: [{apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}]`)
	create := func(manifest string) { s.start(manifest, "vestibule apply -f -").exits(3) }
	create(workload("early", ""))
	create(strings.Replace(workload("leaving", ""), "labels:", "finalizers: [example.com/hold], labels:", 1))
	s.want(0, "delete workload/leaving --wait=false")

	recipe := s.script("../../../docs/initializers/protocol.md", jq)
	recipe.prints("reviewing .*/early")
	create(workload("scanned", "scan"))
	s.want(0, "vestibule approve workload/scanned --step=scan.example.com")
	// Events come in order, so by the last reveal the recipe has had all the others'.
	for _, name := range []string{"late", "last"} {
		s.start(workload(name, ""), "vestibule apply -f - --wait").exits(0)
	}

	s.want(0, "get workloads -l reviewed=yes -o=jsonpath={.items[*].metadata.name}", "^early last late scanned$")
	var want string
	for _, name := range []string{"early", "scanned", "late", "last"} {
		want += "reviewing namespaces/default/workloads/" + name + "\n"
	}
	if diff := cmp.Diff(want, recipe.stdout.String()+recipe.stderr.String()); diff != "" {
		t.Errorf("the recipe's output (-want +got):\n%s", diff)
	}
}

// script runs a page's first shell script until the test ends.
func (s shell) script(page, jq string) *command {
	text, err := os.ReadFile(page)
	cluster.Check(s.t, err)
	kubectl, err := (&cluster.Kubectl{Kubeconfig: s.kubeconfig}).Command(s.t.Context())
	cluster.Check(s.t, err)
	cmd := exec.CommandContext(s.t.Context(), "sh", "-c", string(regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(text)[1]))
	cmd.Env = append(kubectl.Env, "PATH="+filepath.Dir(kubectl.Path)+":"+filepath.Dir(jq)+":"+os.Getenv("PATH")) //nolint:gocritic // kubectl is never run
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	c := &command{t: s.t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &c.stdout, &c.stderr
	cluster.Check(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
	return c
}
