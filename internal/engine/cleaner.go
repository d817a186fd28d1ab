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

// cleanup is a member's work on an object that may never be revealed.
type cleanup struct {
	object *object
	// content is what the member returned, if that was never stored. Otherwise it is nil, and object has the finalizer.
	content  []byte
	deadline time.Time
	failures int
	undone   bool
}

// cleaner runs one member's clean-up hook.
type cleaner struct {
	client *client
	member *member
	queue  workqueue.TypedDelayingInterface[*cleanup]
	slots  semaphore
	// queued holds the objects whose finalizer has been noticed. Only the informer uses it.
	queued sets.Set[types.UID]
}

func newCleaner(c *client, m *member) *cleaner {
	return &cleaner{
		client: c, member: m, queue: workqueue.NewTypedDelayingQueue[*cleanup](),
		slots: make(semaphore, m.Concurrency), queued: sets.New[types.UID](),
	}
}

// startCleaners watches all pending objects: one that fails has a later initializer's name in its label.
func startCleaners(ctx context.Context, c *client, cleaners []*cleaner, running *sync.WaitGroup) {
	keepDeleted := func(obj any) (any, error) {
		if o, ok := obj.(*object); ok && o.DeletionTimestamp == nil {
			slim := &object{}
			slim.Namespace, slim.Name, slim.UID, slim.ResourceVersion = o.Namespace, o.Name, o.UID, o.ResourceVersion
			return slim, nil
		}
		return obj, nil
	}
	seen := func(o *object) {
		for _, cl := range cleaners {
			if o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, cl.member.finalizer()) && !cl.queued.Has(o.UID) {
				cl.queued.Insert(o.UID)
				cl.add(&cleanup{object: o})
			}
		}
	}
	gone := func(o *object) {
		for _, cl := range cleaners {
			cl.queued.Delete(o.UID)
		}
	}
	running.Go(func() { c.inform(ctx, initialization.Label, keepDeleted, seen, gone) })
	for _, cl := range cleaners {
		context.AfterFunc(ctx, cl.queue.ShutDown)
		running.Go(func() { cl.dispatch(ctx, running) })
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
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "initializer", c.member.Name, "object", klog.KObj(work.object))
	if attemptCtx.Err() != nil {
		logger.Error(err, "Giving up the clean-up")
		return
	}
	logger.Error(err, "Clean-up will be retried")
	work.failures++
	c.queue.AddAfter(work, backoff(work.failures))
}

func (c *cleaner) clean(ctx context.Context, work *cleanup) error {
	if work.content != nil {
		if failed, err := c.failedUnrecorded(ctx, work.object); !failed {
			return err
		}
		return c.undo(ctx, work.object, work.content)
	}
	if !work.undone {
		content, err := work.object.content()
		if err != nil {
			return err
		}
		if err := c.undo(ctx, work.object, content); err != nil {
			return err
		}
		work.undone = true
	}
	return c.dropFinalizer(ctx, work.object)
}

// failedUnrecorded reports whether an object will never be revealed, and has no finalizer to prompt the clean-up.
// It asks the server, since losing the step to another copy looks the same in a watch.
func (c *cleaner) failedUnrecorded(ctx context.Context, o *object) (bool, error) {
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
	return (state.Result != nil || fresh.DeletionTimestamp != nil) && !slices.Contains(fresh.Finalizers, c.member.finalizer()), nil
}

func (c *cleaner) undo(ctx context.Context, o *object, content []byte) error {
	state, _ := initialization.Read(o)
	if state == nil {
		state = &initialization.State{} // the work needs undoing even if its creator is unknown
	}
	done := make(chan error, 1)
	go c.member.invoke(ctx, c.member.CleanUp, o.call(state), content, func(_ []byte, err error) { done <- err })
	return <-done
}

func (c *cleaner) dropFinalizer(ctx context.Context, o *object) error {
	for fresh := o; ; {
		i := slices.Index(fresh.Finalizers, c.member.finalizer())
		if fresh.UID != o.UID || i < 0 {
			return nil
		}
		type operation struct {
			Op    string `json:"op"`
			Path  string `json:"path"`
			Value string `json:"value,omitempty"`
		}
		path := fmt.Sprintf("/metadata/finalizers/%d", i)
		patch, err := json.Marshal([]operation{{"test", "/metadata/uid", string(o.UID)}, {"test", path, c.member.finalizer()}, {"remove", path, ""}})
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
