//go:build e2e

package standalone_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// newVestibule returns "vestibule serve", not yet started.
func newVestibule(t *testing.T, dir string, args ...string) *server {
	t.Helper()
	_, err := cluster.Find("kubectl")
	cluster.Check(t, err)
	process, kubeconfig, err := cluster.Standalone(t.Context(), dir, args...)
	cluster.Check(t, err)
	process.Path, process.Args[0] = vestibule(t), "serve"
	t.Cleanup(func() { cluster.Check(t, process.Stop()) })
	return &server{process, cluster.Kubectl{Kubeconfig: kubeconfig}}
}

func vestibule(t *testing.T) string {
	t.Helper()
	program, err := cluster.Build(t.Context(), "cmd/vestibule")
	cluster.Check(t, err)
	return program
}

func TestVestibuleCommandLine(t *testing.T) {
	dir := t.TempDir()
	for args, row := range map[string]struct {
		fails bool
		want  string
	}{
		"--version":           {false, "with k8s.io/apiserver v0."},
		"serve --help":        {false, "--restore-from"},
		"sever":               {true, "Did you mean this?"},
		"serve crds":          {true, "crds"},
		"serve --crds=absent": {true, "--crds must name a directory: open absent"},
		"serve --crds=":       {true, "--crds must name a directory"},
		"serve --crds=.":      {true, "no .yaml, .yml or .json file"},
	} {
		cmd := exec.CommandContext(t.Context(), vestibule(t), strings.Fields(args)...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); (err != nil) != row.fails || !strings.Contains(string(out), row.want) {
			t.Errorf("vestibule %s gave %v, and not %q:\n%s", args, err, row.want, out)
		}
	}
}

func TestBackupAndRestore(t *testing.T) {
	old := newVestibule(t, filepath.Join(t.TempDir(), "old"), "--crds=../../integration/standalone/testdata/crds")
	cluster.Check(t, old.Start(t.Context()))
	if versions := old.run(t, "", "api-versions"); strings.Contains(versions, "sample") {
		t.Errorf("the sample's types are served:\n%s", versions)
	}
	old.run(t, kinds[1].named("kept"), "apply", "-f-")
	backup := old.run(t, "", "get", "--raw", "/backup")
	old.run(t, kinds[1].named("late"), "apply", "-f-")
	cluster.Check(t, old.Stop())

	dir := filepath.Join(t.TempDir(), "new")
	killRestore(t, dir, backup)
	if err := newVestibule(t, dir).Start(t.Context()); err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Fatalf("the start after a killed restore gave %v", err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Fatalf("the directory holds %v (%v)", left, err)
	}

	killRestore(t, dir, backup)
	file := filepath.Join(t.TempDir(), "backup")
	cluster.Check(t, os.WriteFile(file, []byte(backup), 0o600))
	restored := newVestibule(t, dir, "--restore-from="+file)
	cluster.Check(t, restored.Start(t.Context()))
	expect(t, "the widgets", restored.run(t, "", "get", "widgets", "-o=name"), "widget.example.com/kept")
}

// killRestore kills a server that has begun to write its database, and waits on a pipe for the rest of the backup.
func killRestore(t *testing.T, dir, backup string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), vestibule(t), "serve", "--restore-from=/dev/stdin", "--data-dir="+dir)
	pipe, err := cmd.StdinPipe()
	cluster.Check(t, err)
	cluster.Check(t, cmd.Start())
	_, err = fmt.Fprint(pipe, backup[:len(backup)/2])
	cluster.Check(t, err)
	testkit.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(dir, "etcd", "member", "snap", "db"))
		return err
	})
	cluster.Check(t, cmd.Process.Kill())
	_ = cmd.Wait() // It was killed.
}

func TestKubectlScale(t *testing.T) {
	s := start(t)
	s.run(t, kinds[0].named("site"), "apply", "-f-")
	s.run(t, "", "scale", "workload/site", "--replicas=3")
	s.run(t, "", "scale", "workloads.v1beta1.sample.vestibule.dev/site", "--current-replicas=3", "--replicas=4")
	expect(t, "the replicas", s.run(t, "", "get", "workload/site", "-o=jsonpath={.spec.replicas}"), "4")
}
