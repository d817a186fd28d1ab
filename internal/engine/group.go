package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

// group runs the initializers of one resource, from one watch.
type group struct {
	client   *client
	writes   Writes
	running  *sync.WaitGroup
	members  map[string]*member
	cleaners map[*member]*cleaner

	mu    sync.Mutex
	tasks map[types.UID]*task
}

// task is what a group remembers of an object while it waits for a member. group.mu guards it.
type task struct {
	uid types.UID
	// latest is the informer's view, or nil once the object waits for no member.
	latest *waiting
	// changed wakes the turn when latest is set.
	changed chan struct{}
	inTurn  bool
	// calls counts the functions that have the object.
	calls int
	// answered holds the tokens that need no more work, which the informer may not have heard yet.
	answered []string
	retry    retry
	// unrecorded holds the clean-up of each member that was called, and whose answer is not stored.
	unrecorded map[*member]*cleanup
}

// retry says when to try a step again.
type retry struct {
	token    string
	failures int
	at       time.Time
	// quiet mutes progress after the object changed under a function. The
	// report itself may be the cause, if a webhook stamps every update.
	quiet bool
}

func newGroup(c *client, writes Writes, running *sync.WaitGroup) *group {
	return &group{
		client: c, writes: writes, running: running,
		members: map[string]*member{}, cleaners: map[*member]*cleaner{}, tasks: map[types.UID]*task{},
	}
}

func (g *group) add(spec Spec) {
	m := newMember(spec)
	g.members[spec.Name] = m
	if spec.CleanUp != nil {
		g.cleaners[m] = newCleaner(g.client, m)
	}
}

func (g *group) start(ctx context.Context) {
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "resource", resourceName(g.client.resource))
	ctx = klog.NewContext(ctx, logger)
	seen := func(o *object) {
		w, err := asWaiting(o)
		if err != nil {
			logger.Error(oneLine(err), "Leaving an object alone", "object", o.logRef())
		}
		if w == nil {
			g.noteSkip(o)
		}
		g.observe(o.UID, w)
	}
	g.running.Go(func() { g.client.inform(ctx, g.selector(), nil, seen, func(o *object) { g.observe(o.UID, nil) }) })
	for _, m := range g.members {
		context.AfterFunc(ctx, m.queue.ShutDown)
		g.running.Go(func() { g.dispatch(ctx, m) })
	}
	if len(g.cleaners) > 0 {
		startCleaners(ctx, g.client, slices.Collect(maps.Values(g.cleaners)), g.running)
	}
}

func (g *group) selector() string {
	names := slices.Sorted(maps.Keys(g.members))
	if len(names) == 1 {
		return initialization.Label + "=" + names[0]
	}
	return initialization.Label + " in (" + strings.Join(names, ",") + ")"
}

// observe takes in the informer's view of an object.
func (g *group) observe(uid types.UID, w *waiting) {
	if w != nil && g.members[w.state.Head()] == nil {
		w = nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.tasks[uid]
	if t == nil {
		if w == nil {
			return
		}
		t = &task{uid: uid, changed: make(chan struct{}, 1)}
		g.tasks[uid] = t
	}
	t.latest = w
	select {
	case t.changed <- struct{}{}:
	default:
	}
	g.schedule(t)
}

// noteSkip remembers that a step has expired. Once the object is revealed, nothing in it says so.
func (g *group) noteSkip(o *object) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if t := g.tasks[o.UID]; t != nil {
		for m, work := range t.unrecorded {
			work.skipped = work.skipped || o.skips(m.Name)
		}
	}
}

// update edits a task, and then does whatever has become due.
func (g *group) update(t *task, edit func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit()
	g.schedule(t)
}

// schedule queues a task that needs an answer, and forgets one that is over. The caller holds g.mu.
func (g *group) schedule(t *task) {
	switch {
	case t.inTurn:
	case t.latest == nil && t.calls == 0:
		delete(g.tasks, t.uid)
		for m, work := range t.unrecorded {
			g.cleaners[m].add(work)
		}
	case t.needsAnswer():
		g.members[t.latest.state.Head()].queue.AddAfter(t.uid, t.pause())
	}
}

func (t *task) needsAnswer() bool {
	return t.latest != nil && !slices.Contains(t.answered, t.latest.state.Token)
}

// pause returns what is left of the backoff for the latest step.
func (t *task) pause() time.Duration {
	if t.retry.token != t.latest.state.Token {
		return 0
	}
	return time.Until(t.retry.at)
}

// dispatch starts a turn for each object in a member's queue. Goroutines exist only while there is work.
func (g *group) dispatch(ctx context.Context, m *member) {
	for {
		uid, shutDown := m.queue.Get()
		if shutDown || m.turns.acquire(ctx) != nil {
			return
		}
		m.queue.Done(uid) // task.inTurn keeps turns apart, across all the queues
		if t := g.claim(uid, m); t != nil {
			g.running.Go(func() { t.take(ctx) })
		} else {
			m.turns.release()
		}
	}
}

// claim returns the turn of m on an object, or nil if that is not due.
func (g *group) claim(uid types.UID, m *member) *turn {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.tasks[uid]
	if t == nil {
		return nil
	}
	if t.inTurn || !t.needsAnswer() || t.latest.state.Head() != m.Name || t.pause() > 0 {
		g.schedule(t)
		return nil
	}
	t.inTurn = true
	return &turn{group: g, task: t, base: t.latest, members: []*member{m}, quiet: t.retry.quiet && t.retry.token == t.latest.state.Token}
}
