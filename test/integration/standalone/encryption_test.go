package standalone_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

const (
	confidential = "only-for-our-eyes"
	guarded      = "secrets, configmaps, widgets.example.com, '*.sample.vestibule.dev'"
)

// encryptWith returns the flag for a configuration that writes with the first key, and reads with all.
func encryptWith(t *testing.T, resources string, keys ...string) string {
	var list []string
	for _, name := range keys {
		list = append(list, fmt.Sprintf("{name: %s, secret: %s}", name, keyNamed(name)))
	}
	return "--encryption-provider-config=" + writeFile(t, fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [%s], providers: [{aesgcm: {keys: [%s]}}]}]`, resources, strings.Join(list, ", ")))
}

func keyNamed(name string) string {
	return base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "%32s", name))
}

func startIn(t *testing.T, dir string, args ...string) (*vestibuletest.Server, client) {
	t.Helper()
	s := vestibuletest.Start(t, vestibuletest.Config{DataDir: dir, APIs: []standalone.API{sample.API()}, CRDs: os.DirFS("testdata/crds"), Args: args})
	return s, newClient(s.Admin())
}

// createConfidential makes an object of each way of storing: built in, compiled in and custom.
func createConfidential(t *testing.T, c client) (created []*unstructured.Unstructured) {
	for _, obj := range []*unstructured.Unstructured{configMap("default", "a"), workload("default", "a", "a:1"), widget("default", "a")} {
		obj.SetAnnotations(map[string]string{"note": confidential})
		created = append(created, c.mustCreate(t, obj))
	}
	return created
}

func (c client) serves(t *testing.T, objects []*unstructured.Unstructured) {
	t.Helper()
	for _, want := range objects {
		got, err := c.get(t, want)
		testkit.Must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-written +read):\n%s", diff)
		}
	}
}

// onDisk reports whether the database or the log of the embedded etcd holds the text.
func onDisk(t *testing.T, dir, text string) (found bool) {
	testkit.Must(t, filepath.WalkDir(filepath.Join(dir, "etcd"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		found = found || bytes.Contains(content, []byte(text))
		return err
	}))
	return found
}

func TestEncryptedValuesStayEncrypted(t *testing.T) {
	t.Parallel()
	dir, encrypt := t.TempDir(), encryptWith(t, guarded, "one")
	s, c := startIn(t, dir, encrypt)
	objects := createConfidential(t, c)
	c.mustCreate(t, object(`{apiVersion: v1, kind: Namespace, metadata: {name: open, annotations: {note: for-all-to-see}}}`))
	backup, credentials := c.mustBackup(t), s.Admin()
	testkit.Must(t, s.Stop())
	for text, want := range map[string]bool{confidential: false, keyNamed("one"): false, "for-all-to-see": true, "k8s:enc:aesgcm:v1:one:": true} {
		if disk, file := onDisk(t, dir, text), strings.Contains(backup, text); disk != want || file != want {
			t.Errorf("%q: on disk %t, in the backup %t, want %t", text, disk, file, want)
		}
	}

	dir, restore := t.TempDir(), restoreFrom(t, backup)
	refusesToStart(t, dir, []string{restore}, "the backup is encrypted")
	refusesToStart(t, dir, []string{restore, encryptWith(t, guarded, "other")}, "lacks the key")
	s, _ = startIn(t, dir, restore, encrypt)
	credentials.Host = s.Admin().Host
	newClient(credentials).serves(t, objects)
}

func TestBackupHoldsNoWayAroundEncryption(t *testing.T) {
	t.Parallel()
	encrypt := encryptWith(t, "configmaps", "one")
	old, c := startIn(t, t.TempDir(), encrypt)
	objects := createConfidential(t, c)
	restored, c := startIn(t, t.TempDir(), restoreFrom(t, c.mustBackup(t)), encrypt)
	c.serves(t, objects)
	if restored.Admin().BearerToken == old.Admin().BearerToken {
		t.Error("the backup holds the administrator's token, though no key guards it")
	}
}

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, c := startIn(t, dir, encryptWith(t, guarded, "old"))
	objects := createConfidential(t, c)
	testkit.Must(t, s.Stop())

	s, c = startIn(t, dir, encryptWith(t, guarded, "new", "old"))
	c.serves(t, objects)
	for i, obj := range objects {
		var err error
		objects[i], err = c.resource(obj).Update(t.Context(), obj, metav1.UpdateOptions{})
		testkit.Must(t, err)
	}
	testkit.Until(t, "no value has the old key", func() bool { return !strings.Contains(c.mustBackup(t), "k8s:enc:aesgcm:v1:old:") })
	testkit.Must(t, s.Stop())

	_, c = startIn(t, dir, encryptWith(t, guarded, "new"))
	c.serves(t, objects)
}

func TestBadEncryptionFlagsStopTheStart(t *testing.T) {
	t.Parallel()
	for arg, want := range map[string]string{
		"--encryption-provider-config-automatic-reload":                        "must be set with --encryption-provider-config",
		"--encryption-provider-config=" + filepath.Join(t.TempDir(), "absent"): "absent",
		encryptWith(t, guarded):                                                "at least one keys is required",
	} {
		s, err := vestibuletest.New(vestibuletest.Config{Args: []string{arg}})
		if err == nil {
			t.Fatalf("with %s, the server started; stopping it gave %v", arg, s.Stop())
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}
