package configuration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/component-base/metrics/testutil"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestFolder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "with space")
	write(t, filepath.Join(dir, "1.yaml"), document("z", "z "+onAll))
	write(t, filepath.Join(dir, "2.YML"), document("m", "m "+onAll))
	for _, ignored := range []string{"README.md", ".#1.yaml", "1.yaml~", "old.yaml/1.yaml"} {
		write(t, filepath.Join(dir, ignored), "not a configuration")
	}
	s := run(t, newStore(t, Options{Path: dir + "/"}))
	testkit.Must(t, gates(t, s, "m,z")())

	write(t, filepath.Join(dir, "3.yaml"), document("a", "a "+onAll))
	testkit.Eventually(t, gates(t, s, "a,m,z"))
	testkit.Must(t, os.Remove(filepath.Join(dir, "1.yaml")))
	testkit.Eventually(t, gates(t, s, "a,m"))
}

func TestMountedConfigMap(t *testing.T) {
	for name, suffix := range map[string]string{"folder": "", "file": "config.yaml"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			in := func(name string) string { return filepath.Join(dir, name) }
			// This is how the kubelet updates a volume.
			swap := func(previous, next string) {
				write(t, in(".."+next+"/config.yaml"), document("c", next+" "+onAll))
				testkit.Must(t, errors.Join(os.Symlink(".."+next, in("..data_tmp")), os.Rename(in("..data_tmp"), in("..data")), os.RemoveAll(in(".."+previous))))
			}
			swap("none", "a")
			testkit.Must(t, os.Symlink("..data/config.yaml", in("config.yaml")))
			s := run(t, newStore(t, Options{Path: in(suffix)}))
			testkit.Must(t, gates(t, s, "a")())
			swap("a", "b")
			testkit.Eventually(t, gates(t, s, "b"))
			swap("b", "c")
			testkit.Eventually(t, gates(t, s, "c"))
		})
	}
}

func filesLoaded(want float64) func() error {
	return func() error {
		got, err := testutil.GetGaugeMetricValue(lastLoadSuccessful.WithLabelValues(sourceFiles))
		if err == nil && got != want {
			return fmt.Errorf("the gauge is %v, want %v", got, want)
		}
		return err
	}
}

// This test reads a metric of the process, so it is not parallel.
func TestBadReloadKeepsTheLastGoodOne(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"malformed": func(path string) error { return os.WriteFile(path, []byte("initializers: ["), 0o600) },
		"truncated": func(path string) error { return os.Truncate(path, 0) },
		"removed":   func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			good := document("c", "a "+onAll)
			path := write(t, filepath.Join(t.TempDir(), "config", "c.yaml"), good)
			s := run(t, newStore(t, Options{Path: path}))
			testkit.Must(t, spoil(path))
			testkit.Eventually(t, filesLoaded(0))
			testkit.Must(t, gates(t, s, "a")())

			write(t, path, good)
			testkit.Eventually(t, filesLoaded(1))
			write(t, path, noSteps)
			testkit.Eventually(t, gates(t, s, ""))
		})
	}
}

func TestUnusablePath(t *testing.T) {
	dir := t.TempDir()
	for want, path := range map[string]string{
		"no such file":       filepath.Join(dir, "missing.yaml"),
		"larger than 3 MiB":  write(t, filepath.Join(dir, "big.yaml"), strings.Repeat("#", maxFileBytes+1)),
		"not a regular file": os.DevNull,
	} {
		if _, err := NewStore(Options{Path: path}); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q and the path", err, want)
		}
	}
}
