package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// ErrMissing is wrapped by every error that reports a program that is not installed.
var ErrMissing = errors.New("program not found")

// Find returns the path of a program in $KUBE_BIN, or else on PATH.
func Find(name string) (string, error) {
	if dir := os.Getenv("KUBE_BIN"); dir != "" && !filepath.IsAbs(name) {
		if p, err := lookIn(dir, name); err == nil {
			return p, nil
		}
	}
	p, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w: %s is neither in $KUBE_BIN nor on PATH", ErrMissing, name)
	}
	return p, nil
}

// FindLegacy returns the path of one of Kubernetes 1.9's programs in $KUBE_1_9_BIN.
func FindLegacy(name string) (string, error) {
	if dir := os.Getenv("KUBE_1_9_BIN"); dir != "" {
		if p, err := lookIn(dir, name); err == nil {
			return p, nil
		}
	}
	return "", fmt.Errorf("%w: Kubernetes 1.9's %s is not in $KUBE_1_9_BIN", ErrMissing, name)
}

func lookIn(dir, name string) (string, error) {
	p, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	return exec.LookPath(p)
}

// Skippable reports whether err is a missing program on a machine that may lack it. CI may not.
func Skippable(err error) bool {
	return errors.Is(err, ErrMissing) && os.Getenv("CI") != "true"
}

// Check skips the test if err is [Skippable], and fails it on any other error.
func Check(t testing.TB, err error) {
	t.Helper()
	if Skippable(err) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

var builds sync.Map // package → func() (string, error)

// Build returns the path of the program that one of this module's packages, such as
// "cmd/sample-apiserver", builds. It takes it from $VESTIBULE_BIN if it is there. Otherwise it
// builds it, once for the process, into the module's bin folder.
func Build(ctx context.Context, pkg string) (string, error) {
	if dir := os.Getenv("VESTIBULE_BIN"); dir != "" {
		if p, err := lookIn(dir, path.Base(pkg)); err == nil {
			return p, nil
		}
	}
	once, _ := builds.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(ctx, pkg) }))
	return once.(func() (string, error))()
}

func build(ctx context.Context, pkg string) (string, error) {
	root, err := ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	program := filepath.Join(root, "bin", path.Base(pkg))
	cmd := exec.CommandContext(ctx, "go", "build", "-o", program, "./"+path.Clean(pkg))
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return program, nil
}

// ModuleRoot returns the folder that holds the go.mod above the working directory.
func ModuleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the module's root: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}
