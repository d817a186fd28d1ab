package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

// cleanupTime is how long the server waits for an initializer's finalizer.
const cleanupTime = 5 * time.Minute

// cleanup is a member's work on an object that may never be revealed, or may be revealed without that work.
type cleanup struct {
	object *object
	// unrecorded is set if a call by this process is the occasion. Otherwise object's finalizer is.
	// The finalizer alone is not enough: another copy may drop it while the call still runs.
	unrecorded bool
	// skipped is set if the step timed out under Ignore.
	skipped  bool
	deadline time.Time
	failures int
	undone   bool
}

// trace is what this process knows of its calls for one object. The member's lock for that object guards it.
type trace struct {
	// content is what the last call that succeeded returned.
	content []byte
	// undone is set if the hook has run since the last call.
	undone bool
}

// cleaner runs one member's clean-up hook.
type cleaner struct {
	client *client
	member *member
	queue  workqueue.TypedDelayingInterface[*cleanup]
	slots  semaphore
	// traces maps the UID of each object with a call whose answer is not stored to its *trace.
	traces sync.Map
	// deleted and skipped hold the objects that have been queued for that reason. Only the informer uses them.
	deleted, skipped sets.Set[types.UID]
}

func newCleaner(c *client, m *member) *cleaner {
	return &cleaner{
		client: c, member: m, queue: workqueue.NewTypedDelayingQueue[*cleanup](),
		slots: make(semaphore, m.Concurrency), deleted: sets.New[types.UID](), skipped: sets.New[types.UID](),
	}
}

// startCleaners watches all pending objects: one that fails has a later initializer's name in its label.
func startCleaners(ctx context.Context, c *client, cleaners []*cleaner, running *sync.WaitGroup) {
	keepDue := func(obj any) (any, error) {
		if o, ok := obj.(*object); ok && !slices.ContainsFunc(cleaners, func(cl *cleaner) bool { return cl.isDue(o) }) {
			slim := &object{}
			slim.Namespace, slim.Name, slim.UID, slim.ResourceVersion = o.Namespace, o.Name, o.UID, o.ResourceVersion
			return slim, nil
		}
		return obj, nil
	}
	seen := func(o *object) {
		for _, cl := range cleaners {
			queued := cl.skipped
			if o.DeletionTimestamp != nil {
				queued = cl.deleted
			}
			if !queued.Has(o.UID) && cl.isDue(o) {
				queued.Insert(o.UID)
				cl.add(&cleanup{object: o, skipped: o.DeletionTimestamp == nil})
			}
		}
	}
	gone := func(o *object) {
		for _, cl := range cleaners {
			cl.deleted.Delete(o.UID)
			cl.skipped.Delete(o.UID)
		}
	}
	running.Go(func() { c.inform(ctx, initialization.Label, keepDue, seen, gone) })
	for _, cl := range cleaners {
		context.AfterFunc(ctx, cl.queue.ShutDown)
		running.Go(func() { cl.dispatch(ctx, running) })
	}
}

func (c *cleaner) isDue(o *object) bool {
	return slices.Contains(o.Finalizers, c.member.finalizer()) && (o.DeletionTimestamp != nil || o.skips(c.member.Name))
}

// traced returns a function that calls initialize, and leaves a trace of that.
func (c *cleaner) traced(initialize Func) Func {
	return func(ctx context.Context, call Call, document []byte) ([]byte, error) {
		known, _ := c.traces.LoadOrStore(call.UID, &trace{})
		t := known.(*trace)
		t.undone = false
		edited, err := initialize(ctx, call, document)
		if err == nil {
			t.content = edited
		}
		return edited, err
	}
}

func (c *cleaner) add(work *cleanup) {
	work.deadline = time.Now().Add(cleanupTime)
	c.queue.Add(work)
}

func (c *cleaner) dispatch(ctx context.Context, running *sync.WaitGroup) {
	for {
		work, shutDown := c.queue.Get()
		if shutDown || c.slots.acquire(ctx) != nil {
			return
		}
		running.Go(func() {
			defer c.slots.release()
			defer c.queue.Done(work)
			c.attempt(ctx, work)
		})
	}
}

func (c *cleaner) attempt(ctx context.Context, work *cleanup) {
	attemptCtx, cancel := context.WithDeadline(ctx, work.deadline)
	defer cancel()
	err := c.clean(attemptCtx, work)
	if err == nil || ctx.Err() != nil {
		return
	}
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "initializer", c.member.Name, "object", work.object.logRef())
	if attemptCtx.Err() != nil {
		logger.Error(oneLine(err), "Giving up the clean-up")
		c.traces.Delete(work.object.UID)
		return
	}
	logger.Error(oneLine(err), "Clean-up will be retried")
	work.failures++
	c.queue.AddAfter(work, backoff(work.failures))
}

func (c *cleaner) clean(ctx context.Context, work *cleanup) error {
	if work.unrecorded {
		return c.cleanUnrecorded(ctx, work)
	}
	if !work.undone {
		if err := c.undo(ctx, work.object); err != nil {
			return err
		}
		work.undone = true
	}
	if work.skipped {
		return nil // The reveal removes the finalizer. A write now would disturb the next step.
	}
	return c.dropFinalizers(ctx, work.object)
}

func (c *cleaner) cleanUnrecorded(ctx context.Context, work *cleanup) (err error) {
	uid := work.object.UID
	known, called := c.traces.Load(uid)
	if !called {
		return nil
	}
	inVain := work.skipped
	if !inVain {
		if inVain, err = c.wasInVain(ctx, work.object); err != nil {
			return err
		}
	}
	if !inVain {
		c.traces.Delete(uid)
		return nil
	}
	if err := c.undo(ctx, work.object); err != nil {
		return err
	}
	// The informer may have yet to show the finalizer, for which the hook need not run again.
	time.AfterFunc(cleanupTime, func() { c.traces.CompareAndDelete(uid, known) })
	return nil
}

// wasInVain reports whether an object will never be revealed with the member's work.
// It asks the server, since losing the step to another copy looks the same in a watch.
func (c *cleaner) wasInVain(ctx context.Context, o *object) (bool, error) {
	fresh, err := c.client.get(ctx, o)
	if apierrors.IsNotFound(err) || err == nil && fresh.UID != o.UID {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	state, err := initialization.Read(fresh)
	if state == nil {
		return false, err
	}
	return state.Result != nil || fresh.DeletionTimestamp != nil || fresh.skips(c.member.Name), nil
}

// undo runs the hook, unless that has run since this process's last call.
func (c *cleaner) undo(ctx context.Context, o *object) error {
	state, _ := initialization.Read(o)
	if state == nil {
		state = &initialization.State{} // the work needs undoing even if its creator is unknown
	}
	stored, err := o.content()
	if err != nil {
		return err
	}
	hook := func(ctx context.Context, call Call, content []byte) ([]byte, error) {
		t := &trace{}
		if known, called := c.traces.Load(o.UID); called {
			t = known.(*trace)
		}
		if t.undone {
			return nil, nil
		}
		if t.content != nil {
			content = t.content
		}
		_, err := c.member.CleanUp(ctx, call, content)
		if err == nil {
			*t = trace{undone: true}
		}
		return nil, err
	}
	done := make(chan error, 1)
	go c.member.invoke(ctx, hook, o.call(state), stored, func(_ []byte, err error) { done <- err })
	return <-done
}

// dropFinalizers also drops the one that the member hands over to, whose operator will never see the object.
func (c *cleaner) dropFinalizers(ctx context.Context, o *object) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value string `json:"value,omitempty"`
	}
	for fresh := o; ; {
		if fresh.UID != o.UID || !slices.Contains(fresh.Finalizers, c.member.finalizer()) {
			return nil
		}
		operations := []operation{{"test", "/metadata/uid", string(o.UID)}}
		for i, finalizer := range slices.Backward(fresh.Finalizers) {
			if finalizer == c.member.finalizer() || c.member.HandOver != nil && finalizer == *c.member.HandOver {
				path := fmt.Sprintf("/metadata/finalizers/%d", i)
				operations = append(operations, operation{"test", path, finalizer}, operation{"remove", path, ""})
			}
		}
		patch, err := json.Marshal(operations)
		if err != nil {
			return err
		}
		_, refusal := c.client.patch(ctx, o, c.member.Name, types.JSONPatchType, patch)
		if refusal == nil || apierrors.IsNotFound(refusal) {
			return nil
		}
		// Another initializer's clean-up may have moved ours up the list.
		tried := fresh.ResourceVersion
		if fresh, err = c.client.get(ctx, o); apierrors.IsNotFound(err) {
			return nil
		} else if err != nil || fresh.ResourceVersion == tried {
			return refusal
		}
	}
}
