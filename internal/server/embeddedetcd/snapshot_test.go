package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/vestibule/vestibule/internal/testkit"
)

func everything(t *testing.T, client *kubernetes.Client, revision int64) *clientv3.GetResponse {
	t.Helper()
	got, err := client.KV.Get(t.Context(), "", clientv3.WithFromKey(), clientv3.WithRev(revision))
	testkit.Must(t, err)
	return got
}

func restore(t *testing.T, snapshot *Snapshot) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "restored")
	testkit.Must(t, Restore(dir, snapshot.Revision, snapshot.Entries(t.Context())))
	return dir
}

func TestSnapshotUnderLoadIsAStateOfTheHistory(t *testing.T) {
	s, client := start(t, filepath.Join(t.TempDir(), "etcd"))
	defer s.Close()
	const perTxn = 128
	for first := 0; first <= keysPerRead; first += perTxn {
		var puts []clientv3.Op
		for i := range perTxn {
			puts = append(puts, clientv3.OpPut(fmt.Sprint(first+i), "first"))
		}
		_, err := client.Txn(t.Context()).Then(puts...).Commit()
		testkit.Must(t, err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for ctx.Err() == nil {
				i := rand.N(keysPerRead)
				_, _ = client.Txn(ctx).Then(clientv3.OpDelete(fmt.Sprint(i)), clientv3.OpPut(fmt.Sprint(i+1), "later")).Commit() // The waits below notice failures.
			}
		})
	}
	defer writers.Wait()
	defer stop()
	awaitWrites := func() {
		from := s.etcd.Server.KV().Rev()
		testkit.Until(t, "keys were written", func() bool { return s.etcd.Server.KV().Rev() > from+20 })
	}
	awaitWrites()
	snapshot := s.Snapshot()
	defer snapshot.Close()
	awaitWrites()
	dir := restore(t, snapshot)
	stop()
	want, seen := everything(t, client, snapshot.Revision), s.etcd.Server.KV().Rev()

	for _, when := range []string{"restored", "restarted"} {
		restored, client := start(t, dir)
		got := everything(t, client, 0)
		if diff := cmp.Diff(fmt.Sprint(want.Kvs), fmt.Sprint(got.Kvs)); diff != "" {
			t.Errorf("%s (-history +got):\n%s", when, diff)
		}
		for _, revision := range []int64{snapshot.Revision, seen + 1} {
			if response := <-client.Watch(t.Context(), "1", clientv3.WithRev(revision)); !errors.Is(response.Err(), rpctypes.ErrCompacted) {
				t.Errorf("%s, a watch from revision %d got %v", when, revision, response)
			}
		}
		testkit.Must(t, restored.Close())
	}
}

func TestLeasesKeepTheirEnds(t *testing.T) {
	s, client := start(t, filepath.Join(t.TempDir(), "etcd"))
	defer s.Close()
	leases := map[string]clientv3.LeaseID{}
	for _, key := range []string{"ended", "running"} {
		lease, err := client.Grant(t.Context(), 3600)
		testkit.Must(t, err)
		_, err = client.Put(t.Context(), key, "", clientv3.WithLease(lease.ID))
		testkit.Must(t, err)
		leases[key] = lease.ID
	}
	snapshot := s.Snapshot()
	defer snapshot.Close()
	want := everything(t, client, 0).Kvs[1:]
	_, err := client.Revoke(t.Context(), leases["ended"])
	testkit.Must(t, err)

	dir := filepath.Join(t.TempDir(), "restored")
	testkit.Must(t, Restore(dir, snapshot.Revision, func(yield func(Entry, error) bool) {
		for entry, err := range snapshot.Entries(t.Context()) {
			entry.Expires = entry.Expires.Add(-30 * time.Minute) // As if the snapshot were that old.
			if !yield(entry, err) {
				return
			}
		}
	}))
	restored, client := start(t, dir)
	defer restored.Close()
	testkit.Until(t, "the ended lease took its key", func() bool { return cmp.Equal(want, everything(t, client, 0).Kvs, protocmp.Transform()) })
	left, err := client.TimeToLive(t.Context(), leases["running"])
	testkit.Must(t, err)
	if left.GrantedTTL < 1500 || left.GrantedTTL > 1800 {
		t.Errorf("a lease with half an hour left was restored with %d s", left.GrantedTTL)
	}
}

func TestCompactionWaitsForASnapshot(t *testing.T) {
	s, client := start(t, filepath.Join(t.TempDir(), "etcd"))
	defer s.Close()
	testkit.Must(t, put(t.Context(), client, "a"))
	snapshot := s.Snapshot()
	testkit.Must(t, put(t.Context(), client, "b"))

	ctx, cancel := context.WithTimeout(t.Context(), 2*spaceInterval)
	defer cancel()
	if _, err := client.Compact(ctx, snapshot.Revision+1); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("under a snapshot, a compaction gave %v", err)
	}
	restore(t, snapshot)
	snapshot.Close()
	_, err := client.Compact(t.Context(), snapshot.Revision+1)
	testkit.Must(t, err)
}

func TestSnapshotAtTheLimit(t *testing.T) {
	s, err := StartWithLimits(t.Context(), filepath.Join(t.TempDir(), "etcd"), Limits{Data: 4 << 20})
	testkit.Must(t, err)
	defer s.Close()
	client, err := s.newClient()
	testkit.Must(t, err)
	defer client.Close()
	value := strings.Repeat("x", 1<<20)

	// Writes that need the room of old versions come first.
	snapshot := s.Snapshot()
	testkit.Until(t, "the snapshot gave way", func() bool {
		testkit.Must(t, put(t.Context(), client, value))
		return errors.Is(Restore(t.TempDir(), snapshot.Revision, snapshot.Entries(t.Context())), mvcc.ErrCompacted)
	})
	snapshot.Close()

	// A full database can be backed up, though each write to it calls for a compaction.
	s.stopUpkeep()
	for i := range 5 {
		_, err := client.Put(t.Context(), fmt.Sprint(i), value)
		testkit.Must(t, err)
	}
	testkit.Until(t, "the database is full", func() bool {
		s.space.tend(t.Context())
		return s.CheckSpace() != nil
	})
	snapshot = s.Snapshot()
	defer snapshot.Close()
	testkit.Must(t, put(t.Context(), client, "small"))
	s.space.tend(t.Context())
	restore(t, snapshot)
}

func TestFirstRevision(t *testing.T) {
	const writesInAnHour = 3600 * 100_000
	now := time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	earlier := firstRevision(500, now.Add(-time.Hour))
	for name, row := range map[string]struct {
		snapshot, seen int64
		now            time.Time
	}{
		"the server ran on":         {500, 500 + 365*24*writesInAnHour, now},
		"restored for the 2nd time": {500, earlier + writesInAnHour, now},
		"from a restored server":    {earlier + 1, earlier + writesInAnHour, now},
		"the clock is behind":       {earlier + 1, earlier + writesInAnHour, now.AddDate(-1, 0, 0)},
	} {
		if got := firstRevision(row.snapshot, row.now); got <= row.seen {
			t.Errorf("%s: got %d, and a client has seen %d", name, got, row.seen)
		}
	}
}
