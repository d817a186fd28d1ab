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
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
)

// maxSocketPath is the limit on macOS. Linux allows four bytes more.
const maxSocketPath = 103

// Server is a running etcd. It has no TCP port, and syncs each write to disk before it answers.
type Server struct {
	etcd   *embed.Etcd
	socket string

	// kv takes the calls from within the process. They hold calls for reading.
	kv     pb.KVServer
	calls  sync.RWMutex
	closed bool
}

// Start runs etcd with its data in dir, and returns when it serves. Ctx bounds only the start.
func Start(ctx context.Context, dir string) (*Server, error) {
	if err := beginStart(dir); err != nil {
		return nil, fmt.Errorf("preparing etcd's directory: %w", err)
	}
	// The path of dir may be too long for a socket. Only this user may enter the new directory.
	socketDir, err := os.MkdirTemp("", "vestibule-etcd-")
	if err != nil {
		return nil, fmt.Errorf("making a directory for etcd's socket: %w", err)
	}
	s := &Server{socket: filepath.Join(socketDir, "socket")}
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
	c.QuotaBackendBytes = 8 << 30
	c.WatchProgressNotifyInterval = 5 * time.Second
	// A lone member waits out one election timeout before it leads, and can never lose the lead.
	c.TickMs, c.ElectionMs = 20, 100

	if s.etcd, err = embed.StartEtcd(c); err != nil {
		return nil, errors.Join(fmt.Errorf("starting etcd in %q: %w", dir, err), os.RemoveAll(socketDir))
	}
	select {
	case <-s.etcd.Server.ReadyNotify():
		if err = finishStart(dir); err == nil {
			s.kv = v3rpc.NewQuotaKVServer(s.etcd.Server)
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

// URL is the endpoint for etcd's clients.
func (s *Server) URL() string { return (&url.URL{Scheme: "unix", Path: s.socket}).String() }

// Stopped is closed once etcd has stopped, on Close or by a fault.
func (s *Server) Stopped() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close stops etcd and removes its socket.
func (s *Server) Close() error {
	s.calls.Lock()
	s.closed = true
	s.calls.Unlock()
	s.etcd.Close()
	return os.RemoveAll(filepath.Dir(s.socket))
}
