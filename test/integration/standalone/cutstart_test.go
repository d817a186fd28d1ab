package standalone_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// TestCutStartIsFinished records the writes of a first start, and starts a server on what each cut would have left.
func TestCutStartIsFinished(t *testing.T) {
	t.Parallel()
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(t.TempDir(), "etcd"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	store, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL()}, Logger: zap.NewNop()})
	testkit.Must(t, err)
	defer store.Close()
	under := func(prefix string) []string {
		return []string{"--etcd-servers=" + etcd.URL(), "--etcd-prefix=" + prefix}
	}

	const whole, end = "/whole", "/whole/end"
	testkit.Must(t, vestibuletest.Start(t, vestibuletest.Config{Args: under(whole), CRDs: os.DirFS("testdata/crds")}).Stop())
	_, err = store.Put(t.Context(), end, "")
	testkit.Must(t, err)
	var writes []*clientv3.Event
	for response := range store.Watch(t.Context(), whole, clientv3.WithPrefix(), clientv3.WithRev(1)) {
		testkit.Must(t, response.Err())
		if writes = append(writes, response.Events...); string(writes[len(writes)-1].Kv.Key) == end {
			break
		}
	}

	// A start takes a while, so of the cuts that differ only in the object's name, the first stands for all.
	tried := map[string]bool{}
	for i, last := range writes[:len(writes)-1] {
		key := string(last.Kv.Key)
		isWidgets := strings.HasSuffix(key, "/widgets.example.com")
		cut := fmt.Sprintf("write %d of %s", last.Kv.Version, filepath.Base(filepath.Dir(key)))
		if isWidgets {
			cut += " of a user"
		}
		if tried[cut] || (last.Kv.Version > 1 && !strings.Contains(key, "customresourcedefinitions")) {
			continue
		}
		tried[cut] = true
		t.Run(cut, func(t *testing.T) {
			prefix := fmt.Sprint("/cut", i)
			for _, write := range writes[:i+1] {
				_, err := store.Put(t.Context(), prefix+strings.TrimPrefix(string(write.Kv.Key), whole), string(write.Kv.Value))
				testkit.Must(t, err)
			}
			// This start is not given the CRD of widgets, which is thus like one that a client created.
			c := newClient(vestibuletest.Start(t, vestibuletest.Config{Args: under(prefix)}).Admin())
			testkit.Must(t, c.try(t, configMap("default", "a")))
			if isWidgets {
				testkit.Eventually(t, func() error {
					return c.RESTClient().Get().AbsPath("/apis/example.com/v1").Do(t.Context()).Error()
				})
			}
		})
	}
	if !tried["write 2 of customresourcedefinitions"] {
		t.Errorf("no cut fell between a CRD's names being accepted and its being established: %v", tried)
	}
}

func TestStartAfterConflictingNamesAreMended(t *testing.T) {
	t.Parallel()
	widgets, err := os.ReadFile("testdata/crds/widgets.yaml")
	testkit.Must(t, err)
	gadgets := bytes.ReplaceAll(widgets, []byte("widgets"), []byte("gadgets"))
	files := fstest.MapFS{"widgets.yaml": {Data: widgets}}
	config := vestibuletest.Config{DataDir: t.TempDir(), CRDs: files}
	s := vestibuletest.Start(t, config)

	files["gadgets.yaml"] = &fstest.MapFile{Data: gadgets}
	if err := s.Restart(); err == nil || !strings.Contains(err.Error(), "already in use") {
		t.Fatalf("with two CRDs of one kind, got %v", err)
	}
	files["gadgets.yaml"].Data = bytes.ReplaceAll(gadgets, []byte("Widget"), []byte("Gadget"))
	testkit.Must(t, s.Restart())
}
