package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/stack"
)

// controller runs the initializers of one resource, from one watch.
type controller struct {
	client  *client
	writes  Writes
	running *sync.WaitGroup
	workers map[string]*worker

	mu    sync.Mutex
	tasks map[types.UID]*task
}

// task is what a controller knows of an object, while that waits for a worker or a function still has it.
type task struct {
	*controller
	uid types.UID

	// controller.mu guards these.
	latest     *waiting        // the informer's view, or nil once the object waits for no worker
	step       context.Context // ends when the informer sees the object leave latest's step
	endStep    context.CancelFunc
	goroutines int
	// unstored holds the clean-up of each worker that was called, and whose answer is not stored.
	unstored map[*worker]*unstoredCall

	// answering is held by the goroutine that takes turns. One turn may finish several steps, and the next must wait for it.
	answering sync.Mutex
	// answered holds the tokens that need no more work, which the informer may not have heard yet. answering guards it.
	answered []string
}

func (c *controller) start(ctx context.Context) {
	r := c.client.resource
	ctx = klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "resource", strings.TrimSuffix(r.Resource+"."+r.Version+"."+r.Group, ".")))
	c.running.Go(func() {
		c.client.inform(ctx, c.selector(), nil, func(before, after *object) { c.observe(ctx, before, after) })
	})
	c.running.Go(func() { c.watchForCleanUps(ctx) })
}

func (c *controller) selector() string {
	names := slices.Sorted(maps.Keys(c.workers))
	if len(names) == 1 {
		return initialization.Label + "=" + names[0]
	}
	return initialization.Label + " in (" + strings.Join(names, ",") + ")"
}

// observe takes in a change of an object, and starts a goroutine for each step of a worker that it comes to.
func (c *controller) observe(ctx context.Context, before, after *object) {
	o := cmp.Or(after, before)
	ctx = logging(ctx, o)
	w, err := asWaiting(after)
	if err != nil {
		klog.FromContext(ctx).Error(oneLine(err), "Leaving an object alone")
	}
	if w != nil && c.workers[w.state.Head()] == nil {
		w = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tasks[o.UID]
	if t == nil {
		t = &task{controller: c, uid: o.UID, unstored: map[*worker]*unstoredCall{}}
		c.tasks[o.UID] = t
	}
	for worker, call := range t.unstored {
		call.skipped = call.skipped || o.skips(worker.Name) // once the object is revealed, nothing in it says so
	}
	if t.latest != nil && !t.latest.sameStep(w) {
		t.endStep()
	}
	if w != nil && !w.sameStep(t.latest) {
		step, endStep := context.WithCancel(ctx)
		t.step, t.endStep = step, endStep
		t.spawn(ctx, func() { t.answer(ctx, step, w.state) })
	}
	t.latest = w
	t.forgetIfOver(ctx)
}

// spawn runs work in a goroutine, and keeps the task until that ends. The caller holds controller.mu.
func (t *task) spawn(ctx context.Context, work func()) {
	t.goroutines++
	t.running.Go(func() {
		defer func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.goroutines--
			t.forgetIfOver(ctx)
		}()
		stack.Reserve()
		work()
	})
}

// forgetIfOver drops a task that has nothing left to do but clean up. The caller holds controller.mu.
func (t *task) forgetIfOver(ctx context.Context) {
	if t.latest == nil && t.goroutines == 0 {
		delete(t.tasks, t.uid)
		for w, call := range t.unstored {
			t.running.Go(func() { w.cleanUpUnstored(ctx, call) })
		}
	}
}

// view returns the informer's view of the object, and a context that ends with its step.
func (t *task) view() (*waiting, context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latest, t.step
}

// answer takes turns at the head of state, with a growing pause between them, until one succeeds or the step ends.
func (t *task) answer(ctx, step context.Context, state *initialization.State) {
	t.answering.Lock()
	defer t.answering.Unlock()
	w, quiet := t.workers[state.Head()], false
	_ = newBackoff().Until(step, true, true, func(context.Context) (done bool, _ error) {
		if slices.Contains(t.answered, state.Token) || w.turns.Acquire(step, 1) != nil {
			return true, nil
		}
		base, _ := t.view()
		if step.Err() != nil { // base is at another step
			w.turns.Release(1)
			return true, nil
		}
		turn := &turn{task: t, step: step, base: base, workers: []*worker{w}, quiet: quiet}
		done = turn.take(ctx)
		quiet = turn.quiet
		return done, nil
	})
}
