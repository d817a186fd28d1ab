//go:build e2e

// Package install_test uses the module as someone does who has only its git URL.
package install_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const module = "github.com/vestibule/vestibule"

const program = `package main

import (
	"fmt"

	"` + module + `/options"
)

func main() { fmt.Print(options.NewAdmissionOptions().InitializerWait) }
`

func TestFromAGitURL(t *testing.T) {
	version, env := publish(t)
	outside := shell{t, t.TempDir(), env}

	outside.run("go", "mod", "init", "example.com/adopter")
	testkit.Must(t, os.WriteFile(filepath.Join(outside.dir, "main.go"), []byte(program), 0o600))
	outside.run("go", "get", module+"/options@"+version)
	if got := outside.run("go", "run", "."); got != "30s" {
		t.Errorf("the adopter's program printed %q", got)
	}

	bin, data := t.TempDir(), t.TempDir()
	outside.env = append(outside.env, "GOBIN="+bin)
	outside.run("go", "install", module+"/cmd/sample-apiserver@"+version)
	port, err := cluster.FreePort()
	testkit.Must(t, err)
	server := &cluster.Process{
		Path: filepath.Join(bin, "sample-apiserver"),
		Args: []string{"--standalone", "--data-dir", data, "--secure-port", fmt.Sprint(port)},
		Log:  filepath.Join(bin, "log"),
		Ready: func(ctx context.Context) error {
			config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(data, "admin.kubeconfig"))
			if err != nil {
				return err
			}
			return cluster.Answers(config, "/readyz", "/apis/sample.vestibule.dev/v1/workloads", "/apis/vestibule.dev/v1alpha1/initializerconfigurations")(ctx)
		},
	}
	testkit.Must(t, server.Start(t.Context()))
	testkit.Must(t, server.Stop())
}

// publish tags the working tree in a new repository. It returns the tag, and an environment
// in which go finds the module there and everything else in the module cache, with no network.
func publish(t *testing.T) (version string, env []string) {
	root, err := cluster.ModuleRoot(t.Context())
	testkit.Must(t, err)
	repository := t.TempDir()
	version = fmt.Sprintf("v0.0.1-test%d", time.Now().UnixNano())

	checkout := shell{t: t, dir: root}
	checkout.run("go", "mod", "download")
	cache := checkout.run("go", "env", "GOMODCACHE")
	t.Cleanup(func() { testkit.Must(t, forget(cache, version)) })

	env = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	checkout.env = slices.Concat(env, []string{"GIT_DIR=" + repository})
	checkout.run("git", "init", "--bare")
	checkout.run("git", "--work-tree=.", "add", "--all")
	checkout.run("git", "--work-tree=.", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Publish")
	checkout.run("git", "tag", version)

	return version, append(env,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+fileURL(repository)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOPROXY="+fileURL(filepath.Join(cache, "cache", "download")), "GOSUMDB=off", "GOWORK=off")
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// forget takes the version out of the module cache. The test shares that cache because with
// another, the paths of all dependencies would change, and go would compile them all again.
func forget(cache, version string) error {
	source, downloads := filepath.Join(cache, module+"@"+version), filepath.Join(cache, "cache", "download", module, "@v")
	_ = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error { // RemoveAll reports what this misses
		if err == nil && entry.IsDir() {
			return os.Chmod(path, 0o700)
		}
		return err
	})
	paths, _ := filepath.Glob(filepath.Join(downloads, version+".*"))
	paths = append(paths, source, filepath.Join(downloads, "list"))
	clones, _ := filepath.Glob(filepath.Join(cache, "cache", "vcs", "*.info"))
	for _, info := range clones {
		if origin, err := os.ReadFile(info); err == nil && bytes.HasSuffix(bytes.TrimSpace(origin), []byte("https://"+module)) {
			clone := strings.TrimSuffix(info, ".info")
			paths = append(paths, clone, clone+".lock", info)
		}
	}
	var errs []error
	for _, path := range paths {
		errs = append(errs, os.RemoveAll(path))
	}
	return errors.Join(errs...)
}

type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) run(name string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(s.t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(cmd.Environ(), s.env...)
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}
