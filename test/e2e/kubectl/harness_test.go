//go:build e2e

// Package kubectl drives "kubectl vestibule" through the real kubectl, against the sample server.
package kubectl

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const patience = time.Minute

// shell runs kubectl as an administrator, with the plugin on PATH.
type shell struct {
	t          *testing.T
	kubeconfig string
	bin        string
	namespace  string
}

func newShell(t *testing.T, kubeconfig string) shell {
	plugin, err := cluster.Build(t.Context(), "cmd/kubectl-vestibule")
	cluster.Check(t, err)
	s := shell{t: t, kubeconfig: kubeconfig, bin: t.TempDir()}
	for _, name := range []string{"kubectl-vestibule", "kubectl_complete-vestibule"} {
		cluster.Check(t, os.Symlink(plugin, filepath.Join(s.bin, name)))
	}
	for _, name := range []string{"diff", "sed"} {
		program, err := exec.LookPath(name)
		cluster.Check(t, err)
		cluster.Check(t, os.Symlink(program, filepath.Join(s.bin, name)))
	}
	return s
}

// run runs a test in a new namespace that needs an initializer's approval, and in which alice may create workloads.
func (s shell) run(namespace string, test func(shell)) {
	s.runIn(namespace, "example.com/approval", "workload-creator", "initializers would run .*approval.example.com", test)
}

// runChecked runs a test in a new namespace that needs a check, and in which alice may edit workloads.
func (s shell) runChecked(namespace string, test func(shell)) {
	s.runIn(namespace, "example.com/review", "workload-editor", `would wait for check "approve.example.com"`, test)
}

func (s shell) runIn(namespace, label, role, warning string, test func(shell)) {
	s.t.Run(namespace, func(t *testing.T) {
		t.Parallel()
		s.t, s.namespace = t, namespace
		s.apply(fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: %s, labels: {%s: required}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: alice}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: alice}]`, namespace, label, role))
		s.eventually(workload("probe", ""), "create -f - --dry-run=server"+asAlice, warning)
		test(s)
	})
}

// command is a kubectl that may still be running.
type command struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
}

// start runs kubectl with the words of line, and then args.
func (s shell) start(input, line string, args ...string) *command {
	s.t.Helper()
	words := strings.Fields(line)
	if s.namespace != "" {
		words = append(words, "--namespace="+s.namespace)
	}
	kubectl := cluster.Kubectl{Kubeconfig: s.kubeconfig, Env: []string{"PATH=" + s.bin, "TMPDIR=" + s.bin, "KUBE_EDITOR=sed -i.old s/web:1/web:2/"}}
	cmd, err := kubectl.Command(s.t.Context(), append(words, args...)...)
	cluster.Check(s.t, err)
	c := &command{t: s.t, cmd: cmd}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &c.stdout, &c.stderr
	cluster.Check(s.t, cmd.Start())
	s.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
	return c
}

// want runs kubectl, and checks its exit code and that it prints each pattern.
func (s shell) want(code int, line string, patterns ...string) string {
	s.t.Helper()
	return s.start("", line).exits(code, patterns...)
}

func (s shell) apply(manifest string) {
	s.t.Helper()
	s.start(manifest, "apply -f -").exits(0)
}

// eventually repeats a command until it prints the pattern.
func (s shell) eventually(input, line, pattern string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		c := s.start(input, line)
		_ = c.cmd.Wait() // only the output matters
		return c.lacks(pattern)
	})
}

// exits waits for the command, checks it, and returns its standard output.
func (c *command) exits(code int, patterns ...string) string {
	c.t.Helper()
	timeout := time.AfterFunc(patience, func() { _ = c.cmd.Process.Kill() })
	defer timeout.Stop()
	if err := c.cmd.Wait(); c.cmd.ProcessState.ExitCode() != code {
		c.t.Fatalf("%s\ngot %v, want exit code %d", c, err, code)
	}
	for _, pattern := range patterns {
		if !c.matches(pattern) {
			c.t.Errorf("%s\nwant %s", c, pattern)
		}
	}
	if strings.Contains(c.stdout.String()+c.stderr.String(), "\x1b") {
		c.t.Errorf("a control code was printed: %q", c)
	}
	return c.stdout.String()
}

// prints waits until the running command has printed the pattern.
func (c *command) prints(pattern string) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error { return c.lacks(pattern) })
}

func (c *command) lacks(pattern string) error {
	if !c.matches(pattern) {
		return fmt.Errorf("%s\nwant %s", c, pattern)
	}
	return nil
}

func (c *command) matches(pattern string) bool {
	return regexp.MustCompile("(?m)" + pattern).MatchString(c.stdout.String() + c.stderr.String())
}

func (c *command) String() string {
	return fmt.Sprintf("$ kubectl %s\n%s%s", strings.Join(c.cmd.Args[1:], " "), &c.stdout, &c.stderr)
}

// output can be read while it is written.
type output struct {
	lock sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.text.String()
}
