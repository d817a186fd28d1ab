//go:build e2e

// Package standalone_test uses the sample server's binary in standalone mode, through kubectl.
package standalone_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

type server struct {
	*cluster.Process
	kubectl cluster.Kubectl
}

func start(t *testing.T, args ...string) *server {
	t.Helper()
	_, err := cluster.Find("kubectl")
	cluster.Check(t, err)
	dir := t.TempDir()
	process, kubeconfig, err := cluster.Standalone(t.Context(), filepath.Join(dir, "data dir"), args...)
	cluster.Check(t, err)
	process.Env = []string{"TMPDIR=" + dir} // A server that is killed leaves its socket behind.
	s := &server{process, cluster.Kubectl{Kubeconfig: kubeconfig}}
	cluster.Check(t, s.Start(t.Context()))
	t.Cleanup(func() {
		if err := s.Stop(); err != nil || t.Failed() {
			t.Errorf("stopping the server gave %v; its log ends:\n%s", err, s.Tail())
		}
	})
	return s
}

// try runs kubectl. Anything on its standard error, such as a warning, is an error.
func (s *server) try(ctx context.Context, input string, args ...string) (string, error) {
	cmd, err := s.kubectl.Command(ctx, args...)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil || stderr.Len() > 0 {
		return "", fmt.Errorf("kubectl %q: %s: %s", args, cmd.ProcessState, &stderr)
	}
	return string(out), nil
}

func (s *server) run(t *testing.T, input string, args ...string) string {
	t.Helper()
	out, err := s.try(t.Context(), input, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// await runs kubectl until its output holds want, and returns that output.
func (s *server) await(t *testing.T, want string, args ...string) string {
	t.Helper()
	var (
		out  string
		last error
	)
	if err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		out, last = s.try(ctx, "", args...)
		return strings.Contains(out, want), nil
	}); err != nil {
		t.Fatalf("kubectl %q never printed %q; last: %s (%v)", args, want, out, last)
	}
	return out
}

func TestSignals(t *testing.T) {
	s := start(t)
	s.run(t, "", "create", "configmap", "before-term")
	events := s.watch(t, "configmaps")
	expect(t, "the first event", <-events, "ADDED before-term")
	cluster.Check(t, s.Restart(t.Context())) // It fails if the open watch holds up the shutdown.

	s.run(t, "", "create", "configmap", "before-kill")
	cluster.Check(t, s.Kill())
	cluster.Check(t, s.Start(t.Context()))
	expect(t, "the config maps", s.run(t, "", "get", "configmaps", "-o=name"), "configmap/before-kill\nconfigmap/before-term")
}

func TestStartIsQuiet(t *testing.T) {
	log, err := os.ReadFile(start(t).Log)
	cluster.Check(t, err)
	for line := range strings.Lines(string(log)) {
		if strings.HasPrefix(line, "E") || strings.Contains(line, "does not serve") {
			t.Errorf("a first start logged: %s", line)
		}
	}
}
