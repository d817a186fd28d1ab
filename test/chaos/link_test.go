package chaos

import (
	"context"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A link carries one server's connections to etcd. It can be cut, and made slow.
type link struct {
	slow atomic.Bool

	mu sync.Mutex
	// up ends when the link is cut.
	up   context.Context //nolint:containedctx // it is the lifetime of the connections
	down context.CancelFunc
}

func (l *link) restore(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.up, l.down = context.WithCancel(ctx)
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down()
}

// forward returns a URL that leads to a member until ctx ends.
func (l *link) forward(ctx context.Context, member string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(conn, member)
		}
	}()
	return "http://" + listener.Addr().String(), nil
}

func (l *link) carry(near net.Conn, member string) {
	defer func() { _ = near.Close() }()
	l.mu.Lock()
	ctx, cancel := context.WithCancel(l.up)
	l.mu.Unlock()
	defer cancel()
	far, err := new(net.Dialer).DialContext(ctx, "tcp", member)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, lagging{from, l})
		cancel()
	}
	go pump(near, far)
	go pump(far, near)
	<-ctx.Done()
}

// lagging holds back what it has read while the link is slow.
type lagging struct {
	from io.Reader
	link *link
}

func (l lagging) Read(p []byte) (int, error) {
	n, err := l.from.Read(p)
	if l.link.slow.Load() {
		time.Sleep(rand.N(150 * time.Millisecond))
	}
	return n, err
}
