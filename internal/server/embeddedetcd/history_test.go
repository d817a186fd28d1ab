package embeddedetcd

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestWatchEndsOnlyIfTheCacheHoldsTooMuch(t *testing.T) {
	s, client := start(t, filepath.Join(t.TempDir(), "etcd"))
	defer s.Close()
	var asked []int64
	bounded := &boundedHistory{client.Watcher, 8, func(_ context.Context, revision int64) bool {
		asked = append(asked, revision)
		return len(asked) == 2
	}}
	responses := bounded.Watch(t.Context(), "key", clientv3.WithRev(2), clientv3.WithPrevKV())

	// Revision 2 replaces nothing. 3 and 4 reach the limit, and then 5 and 6.
	for range 5 {
		testkit.Must(t, put(t.Context(), client, "four"))
		response := <-responses
		testkit.Must(t, response.Err())
	}
	testkit.Must(t, put(t.Context(), client, "four"))
	if response := <-responses; !errors.Is(response.Err(), rpctypes.ErrCompacted) {
		t.Errorf("the last response has the error %v", response.Err())
	}
	if diff := cmp.Diff([]int64{2, 4}, asked); diff != "" {
		t.Errorf("the cache was asked about (-want +got):\n%s", diff)
	}
}
