package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

// errPanicked is shown in the object. What the panic said may be private, so it goes only to the log.
var errPanicked = errors.New("the initializer panicked; its log has the details")

// newBackoff returns the pauses between failures in a row.
func newBackoff() wait.DelayFunc {
	return wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Cap: 15 * time.Second, Steps: math.MaxInt}.DelayFunc()
}

// worker runs the functions of one initializer. Each has its own limits, so that a slow one delays no other.
type worker struct {
	Spec
	client *client
	// turns bounds the objects in hand, from the call to the write. cleanUps does the same for clean-ups.
	turns, cleanUps *semaphore.Weighted
	// calls bounds the running functions, which may outlive their turns.
	calls *semaphore.Weighted
	// calling maps the UID of each object that a function has to a channel that closes when it returns.
	calling sync.Map
	// histories maps the UID of each object with a call whose answer is not stored to its *history.
	histories sync.Map
}

func newWorker(spec Spec, c *client) *worker {
	limit := int64(spec.Concurrency)
	return &worker{Spec: spec, client: c, turns: semaphore.NewWeighted(limit), cleanUps: semaphore.NewWeighted(limit), calls: semaphore.NewWeighted(limit)}
}

func (w *worker) finalizer() string { return initialization.CleanupFinalizerPrefix + w.Name }

// newCall describes o to a function. The state may be nil: work needs undoing even if its creator is unknown.
func newCall(o *object, state *initialization.State) Call {
	call := Call{Namespace: o.Namespace, Name: o.Name, UID: o.UID}
	if state != nil {
		call.Creator = *state.Creator.DeepCopy()
	}
	return call
}

// outcome is what a function returned.
type outcome struct {
	edited []byte
	err    error
}

// invoke calls fn and, however that ends, sends its outcome to done. Calls for one object
// never overlap, so a clean-up cannot overtake the work that it undoes.
func (w *worker) invoke(ctx context.Context, fn Func, call Call, content *object, done chan<- outcome) {
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "initializer", w.Name)
	var edited []byte
	var err error
	defer func() {
		if r := recover(); r != nil {
			logger.Error(oneLine(fmt.Errorf("%v", r)), "Initializer panicked", "stack", string(debug.Stack()))
		}
		done <- outcome{edited, err}
	}()
	if err = w.lock(ctx, call.UID); err != nil {
		return
	}
	defer w.unlock(call.UID)
	if err = w.calls.Acquire(ctx, 1); err != nil {
		return
	}
	defer w.calls.Release(1)
	err = errPanicked // stays if fn does not return
	edited, err = fn(klog.NewContext(ctx, logger), call, content.encode())
}

func (w *worker) lock(ctx context.Context, uid types.UID) error {
	for {
		earlier, busy := w.calling.LoadOrStore(uid, make(chan struct{}))
		if !busy {
			return nil
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *worker) unlock(uid types.UID) {
	returned, _ := w.calling.LoadAndDelete(uid)
	close(returned.(chan struct{}))
}
