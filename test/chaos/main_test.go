// Package chaos runs two servers on a three-member etcd, breaks things while clients work, and checks seven invariants.
//
// The judge is etcd's own history. Nothing here imports the code under test: the clients speak plain HTTP.
package chaos

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

var (
	seed       = flag.Uint64("seed", 0, "The seed of the faults' order and of each client's choices. 0 picks one.")
	minCreates = flag.Int("creates", 600, "The least number of objects with initializers to store.")
	minKills   = flag.Int("kills", 4, "The least number of times to kill a server.")
)

// patience bounds every wait for a condition.
const patience = 2 * time.Minute

func TestMain(m *testing.M) {
	if config := os.Getenv(memberVariable); config != "" {
		fmt.Fprintln(os.Stderr, runMember(config))
		os.Exit(1)
	}
	m.Run()
}

// world is one run.
type world struct {
	*ledger
	t       *testing.T
	etcd    *etcd
	history *history
	servers [2]*server
	// values is the last that an editor gave to a guarded field.
	values atomic.Int32
	// inQuickCall hears from a quick call, which then lasts until its server is gone.
	inQuickCall chan struct{}
}

func TestFaults(t *testing.T) {
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed=%d", *seed)
	dependOnSource(t)
	w := &world{t: t, ledger: newLedger(), inQuickCall: make(chan struct{})}
	dir := t.TempDir()
	w.startEtcd(dir)
	w.startServers(dir)
	began := time.Now()
	defer func() { w.report(time.Since(began)) }()
	defer w.judge()

	var watchers []*watcher
	readers, answerers, writers := newCrew(t), newCrew(t), newCrew(t)
	claims, lastPasses := &sync.Map{}, &sync.Map{}
	for _, s := range w.servers {
		for _, k := range kinds {
			watcher := &watcher{server: s, kind: k}
			watchers = append(watchers, watcher)
			readers.start(func(ctx context.Context, r *rand.Rand) { w.watch(ctx, r, watcher) })
			if k.checked() {
				answerers.start((&approver{world: w, server: s, kind: k, claims: claims, last: lastPasses}).run)
				for range 2 {
					writers.start((&editor{world: w, server: s, kind: k}).run)
				}
				continue
			}
			readers.start(func(ctx context.Context, r *rand.Rand) { w.read(ctx, r, s, k) })
			answerers.start((&initializer{world: w, server: s, kind: k, claims: claims}).run)
			for range 8 {
				writers.start((&creator{world: w, server: s, kind: k}).run)
			}
		}
	}

	w.injectFaults()
	writers.stop()
	answerers.stop()
	w.checkNothingIsPending()
	w.checkViews(watchers)
	readers.stop()
	w.checkNothingIsLeft()
	w.abandonObjects()
	w.checkNothingIsPending()
}

// dependOnSource reads the module's folders. The test cache then knows that a result depends on the server's source.
func dependOnSource(t *testing.T) {
	root, err := cluster.ModuleRoot(t.Context())
	cluster.Check(t, err)
	cluster.Check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	}))
}

// await polls until check returns nil, and otherwise returns its last error.
func (w *world) await(check func(context.Context) error) error {
	for end := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Second)
		err := check(ctx)
		cancel()
		if err == nil || time.Now().After(end) {
			return err
		}
	}
}

// A crew is a group of clients that stop together.
type crew struct {
	start func(func(context.Context, *rand.Rand))
	stop  func()
}

// streams numbers the random sources, which the test's own goroutine makes in a fixed order.
var streams uint64

func newRand() *rand.Rand {
	streams++
	return rand.New(rand.NewPCG(*seed, streams))
}

func newCrew(t *testing.T) crew {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	return crew{
		start: func(work func(context.Context, *rand.Rand)) {
			r := newRand()
			group.Go(func() { work(ctx, r) })
		},
		stop: func() {
			cancel()
			group.Wait()
		},
	}
}

// pause paces a client. It reports whether the client should go on.
func pause(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
	return ctx.Err() == nil
}

func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(limit)))
}
