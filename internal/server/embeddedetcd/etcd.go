// Package embeddedetcd runs a durable, single-member etcd inside the process.
package embeddedetcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	// maxSocketPath is the limit on macOS. Linux allows four bytes more.
	maxSocketPath = 103
	// logEntries bounds the log at 150 MiB, since etcd takes no entry over 1.5 MiB. It has no setting in bytes.
	logEntries = 100
)

// Server is a running etcd. It has no TCP port, and syncs each write to disk before it answers.
type Server struct {
	etcd   *embed.Etcd
	socket string

	// kv takes the calls from within the process. They hold calls for reading.
	kv     pb.KVServer
	calls  sync.RWMutex
	closed bool

	limits Limits
	space  *space
	// stopUpkeep returns when nothing tends the database or the log any more.
	stopUpkeep func()
}

// Start runs etcd with its data in dir, and returns when it serves. Ctx bounds only the start.
func Start(ctx context.Context, dir string) (*Server, error) {
	return StartWithLimits(ctx, dir, DefaultLimits())
}

// StartWithLimits is [Start] with other limits than the default ones.
func StartWithLimits(ctx context.Context, dir string, limits Limits) (*Server, error) {
	if err := beginStart(dir); err != nil {
		return nil, fmt.Errorf("preparing etcd's directory: %w", err)
	}
	// The path of dir may be too long for a socket. Only this user may enter the new directory.
	socketDir, err := os.MkdirTemp("", "vestibule-etcd-")
	if err != nil {
		return nil, fmt.Errorf("making a directory for etcd's socket: %w", err)
	}
	s := &Server{socket: filepath.Join(socketDir, "socket"), limits: limits, stopUpkeep: func() {}}
	if len(s.socket) > maxSocketPath {
		err := fmt.Errorf("the path of etcd's socket, %q, is over %d bytes; set TMPDIR to a shorter one", s.socket, maxSocketPath)
		return nil, errors.Join(err, os.Remove(socketDir))
	}

	c := embed.NewConfig()
	c.Dir = dir
	c.ListenClientUrls = []url.URL{{Scheme: "unix", Path: s.socket}}
	c.ListenPeerUrls = nil
	c.EnableGRPCGateway = false
	c.LogLevel = "fatal"
	c.QuotaBackendBytes = -1 // See space.
	// The log is kept, on disk and in memory, back to the last snapshot. There is no follower that could need more.
	c.SnapshotCount, c.SnapshotCatchUpEntries = logEntries, 1
	c.MaxWalFiles = 0 // See startUpkeep.
	c.WatchProgressNotifyInterval = 5 * time.Second
	// A lone member waits out one election timeout before it leads, and can never lose the lead.
	c.TickMs, c.ElectionMs = 20, 100

	if s.etcd, err = embed.StartEtcd(c); err != nil {
		return nil, errors.Join(fmt.Errorf("starting etcd in %q: %w", dir, err), os.RemoveAll(socketDir))
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		if err = finishStart(dir); err == nil {
			s.space, err = newSpace(ctx, s.etcd.Server, limits.Data)
		}
		if err == nil {
			s.kv = v3rpc.NewKVServer(s.etcd.Server)
			s.startUpkeep(ctx, dir)
			return s, nil
		}
	case <-s.Stopped():
		err = fmt.Errorf("etcd in %q stopped while it was starting", dir)
	case <-ctx.Done():
		err = context.Cause(ctx)
		s.etcd.Server.Stop()
	}
	return nil, errors.Join(err, s.Close())
}

// startUpkeep frees space until Close. By itself, etcd removes spent log files only twice a minute, in which gigabytes can be written.
func (s *Server) startUpkeep(ctx context.Context, dir string) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, s.space.tend, spaceInterval) })
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			// This keeps the files that etcd still needs, which it has locked.
			done, failed := fileutil.PurgeFileWithDoneNotify(nil, datadir.ToWALDir(dir), "wal", 1, time.Second, ctx.Done())
			if <-done; len(failed) > 0 {
				klog.FromContext(ctx).Error(<-failed, "Cannot remove old log files of the embedded etcd")
			}
		}, time.Minute)
	})
	s.stopUpkeep = func() {
		cancel()
		running.Wait()
	}
}

// URL is the endpoint for etcd's clients.
func (s *Server) URL() string { return (&url.URL{Scheme: "unix", Path: s.socket}).String() }

// Stopped is closed once etcd has stopped, on Close or by a fault.
func (s *Server) Stopped() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close stops etcd and removes its socket.
func (s *Server) Close() error {
	s.calls.Lock()
	s.closed = true
	s.calls.Unlock()
	s.stopUpkeep()
	s.etcd.Close()
	return os.RemoveAll(filepath.Dir(s.socket))
}
