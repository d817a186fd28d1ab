package embeddedetcd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/vestibule/vestibule/internal/testkit"
)

func start(t *testing.T, dir string) (*Server, *kubernetes.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s, err := Start(ctx, dir)
	testkit.Must(t, err)
	client, err := s.newClient()
	testkit.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return s, client
}

func put(ctx context.Context, client *kubernetes.Client, value string) error {
	_, err := client.Txn(ctx).Then(clientv3.OpPut("key", value)).Commit()
	return err
}

func TestStartCutShort(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	interrupt := func(t *testing.T, dir string) {
		if s, err := Start(ended, dir); err == nil { // etcd was ready first.
			testkit.Must(t, s.Close())
		}
	}
	for name, cut := range map[string]func(*testing.T, string){
		"by its context": interrupt,
		"by a crash": func(t *testing.T, dir string) {
			testkit.Must(t, beginStart(dir))
			testkit.Must(t, os.MkdirAll(datadir.ToSnapDir(dir), 0o700))
			testkit.Must(t, os.WriteFile(datadir.ToBackendFileName(dir), []byte("half a database"), 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "etcd")
			cut(t, dir)
			s, client := start(t, dir)
			testkit.Must(t, put(t.Context(), client, "kept"))
			testkit.Must(t, s.Close())

			interrupt(t, dir)
			s, client = start(t, dir)
			defer s.Close()
			got, err := client.KV.Get(t.Context(), "key")
			testkit.Must(t, err)
			if len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "kept" {
				t.Errorf("after a later start was cut short, got %v", got.Kvs)
			}
		})
	}
}

// Upstream's storage tells these errors apart, so they must be the ones that a client on the socket gets.
func TestDirectClientErrors(t *testing.T) {
	s, client := start(t, filepath.Join(t.TempDir(), "etcd"))
	ctx := t.Context()
	testkit.Must(t, errors.Join(put(ctx, client, "a"), put(ctx, client, "b")))
	_, err := client.Compact(ctx, 3)
	testkit.Must(t, err)

	_, compacted := client.KV.Get(ctx, "key", clientv3.WithRev(2))
	_, future := client.KV.Get(ctx, "key", clientv3.WithRev(100))
	watched := <-client.Watch(ctx, "key", clientv3.WithRev(2))
	got := []error{compacted, future, watched.Err(), put(ctx, client, string(make([]byte, 1800<<10)))}
	testkit.Must(t, s.Close())
	got = append(got, put(ctx, client, "late"))

	want := []error{rpctypes.ErrCompacted, rpctypes.ErrFutureRev, rpctypes.ErrCompacted, rpctypes.ErrRequestTooLarge, rpctypes.ErrStopped}
	if diff := cmp.Diff(want, got, cmpopts.EquateErrors()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
