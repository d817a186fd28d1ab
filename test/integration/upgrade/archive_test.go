package upgrade_test

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
)

// unpack returns the data directory in an archive that testdata/record.sh made, and the objects as their server gave them.
func unpack(t *testing.T, archive string) (dir string, objects []*unstructured.Unstructured) {
	file, err := os.Open(archive)
	testkit.Must(t, err)
	defer file.Close()
	plain, err := gzip.NewReader(file)
	testkit.Must(t, err)
	dir = t.TempDir()
	root, err := os.OpenRoot(dir)
	testkit.Must(t, err)
	defer root.Close()
	for entries := tar.NewReader(plain); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		testkit.Must(t, err)
		if entry.Typeflag == tar.TypeDir {
			testkit.Must(t, root.MkdirAll(entry.Name, 0o700))
			continue
		}
		content, err := io.ReadAll(entries)
		testkit.Must(t, err)
		testkit.Must(t, root.WriteFile(entry.Name, content, 0o600))
	}
	recorded, err := root.ReadFile("objects.json")
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(recorded, &objects))
	return dir, objects
}

// stateTime matches a time in an object's state, as far as its seconds. In stored JSON, the state's quotes are escaped.
var stateTime = regexp.MustCompile(`\\?"(?:started|finished|deadline)\\?":\\?"([0-9-]{10}T[0-9:]{8})`)

// keepWaiting moves the times in the state of each object named waiting* to the present, since no deadline is more than
// a week away. It changes no other byte and no length, so it needs no knowledge of the encoding.
func keepWaiting(t *testing.T, dir string) {
	const layout = "2006-01-02T15:04:05"
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(dir, "etcd"))
	testkit.Must(t, err)
	defer func() { testkit.Must(t, etcd.Close()) }()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL()}, Logger: zap.NewNop()})
	testkit.Must(t, err)
	defer client.Close()
	stored, err := client.Get(t.Context(), "/registry/", clientv3.WithPrefix())
	testkit.Must(t, err)
	for _, kv := range stored.Kvs {
		if !strings.HasPrefix(path.Base(string(kv.Key)), "waiting") {
			continue
		}
		var age time.Duration
		for i, match := range stateTime.FindAllSubmatch(kv.Value, -1) {
			then, err := time.Parse(layout, string(match[1]))
			testkit.Must(t, err)
			if i == 0 { // when the head's turn began
				age = time.Since(then).Truncate(time.Second)
			}
			copy(match[1], then.Add(age).Format(layout))
		}
		if age == 0 {
			t.Fatalf("%s has no state", kv.Key)
		}
		_, err := client.Put(t.Context(), string(kv.Key), string(kv.Value))
		testkit.Must(t, err)
	}
}
