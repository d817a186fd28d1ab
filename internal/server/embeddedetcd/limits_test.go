package embeddedetcd

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestLargeWritesLeaveASmallLog(t *testing.T) {
	const mib, writes = 1 << 20, 400
	dir := filepath.Join(t.TempDir(), "etcd")
	s, client := start(t, dir)
	value := strings.Repeat("x", mib)
	for range writes {
		testkit.Must(t, put(t.Context(), client, value))
	}
	testkit.Must(t, put(t.Context(), client, "last"))

	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	if memory.HeapAlloc > 200*mib {
		t.Errorf("%d writes of 1 MiB left %d MiB in memory", writes, memory.HeapAlloc/mib)
	}
	var size int64
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		size = 0
		files, _ := filepath.Glob(filepath.Join(datadir.ToWALDir(dir), "*.wal"))
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				size += info.Size()
			}
		}
		return size < 200*mib, nil
	}) != nil {
		t.Errorf("%d writes of 1 MiB left %d MiB of log", writes, size/mib)
	}
	testkit.Must(t, s.Close())

	s, client = start(t, dir)
	defer s.Close()
	got, err := client.KV.Get(t.Context(), "key")
	testkit.Must(t, err)
	if len(got.Kvs) != 1 || string(got.Kvs[0].Value) != "last" {
		t.Error("the last write is lost after a restart")
	}
}

// A data directory keeps the alarm of an etcd that enforced the quota itself.
func TestStoredAlarmIsLifted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "etcd")
	s, _ := start(t, dir)
	_, err := s.etcd.Server.Alarm(t.Context(), &pb.AlarmRequest{
		Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_NOSPACE, MemberID: uint64(s.etcd.Server.MemberID()),
	})
	testkit.Must(t, err)
	testkit.Must(t, s.Close())

	s, client := start(t, dir)
	defer s.Close()
	testkit.Must(t, put(t.Context(), client, "a"))
}

func TestOldVersionsGiveTheirSpaceBack(t *testing.T) {
	const limit = 8 << 20
	dir := filepath.Join(t.TempDir(), "etcd")
	s, err := StartWithLimits(t.Context(), dir, Limits{Data: limit})
	testkit.Must(t, err)
	defer s.Close()
	client, err := s.newClient()
	testkit.Must(t, err)
	defer client.Close()
	value := strings.Repeat("x", 1<<20)
	for range 12 {
		testkit.Must(t, put(t.Context(), client, value))
	}
	db := s.etcd.Server.Backend()
	db.ForceCommit()
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return db.Size() < limit, put(t.Context(), client, value)
	}) != nil {
		t.Fatalf("the database has %d bytes, of which %d are in use", db.Size(), db.SizeInUse())
	}

	// Wherever a watch resumes, it is told to list again or gets the previous value, as a watch cache needs.
	s.stopUpkeep()
	_, err = client.Put(t.Context(), "key", "last")
	testkit.Must(t, err)
	for revision := int64(3); ; revision++ {
		response := <-client.Watch(t.Context(), "key", clientv3.WithRev(revision), clientv3.WithPrevKV())
		if response.CompactRevision == 0 {
			testkit.Must(t, response.Err())
			if response.Events[0].PrevKv == nil {
				t.Errorf("a watch from revision %d lacks the previous value", revision)
			}
			break
		}
	}
}
