package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

const (
	firstRetry   = 100 * time.Millisecond
	slowestRetry = 15 * time.Second
)

// errPanicked is shown in the object. What the panic said may be private, so it goes only to the log.
var errPanicked = errors.New("the initializer panicked; its log has the details")

// backoff returns the pause after a number of failures in a row.
func backoff(failures int) time.Duration {
	return wait.Jitter(min(firstRetry<<min(failures-1, 16), slowestRetry), 0.2)
}

// member is one initializer of a group. Each has its own queue, so that a slow one delays no other.
type member struct {
	Spec
	queue workqueue.TypedDelayingInterface[types.UID]
	// turns bounds the objects in hand, from the call to the write.
	turns semaphore
	// calls bounds the running functions, which may outlive their turns.
	calls semaphore
	// calling maps the UID of each object that a function has to a channel that closes when it returns.
	calling sync.Map
}

func newMember(spec Spec) *member {
	return &member{
		Spec:  spec,
		queue: workqueue.NewTypedDelayingQueue[types.UID](),
		turns: make(semaphore, spec.Concurrency),
		calls: make(semaphore, spec.Concurrency),
	}
}

func (m *member) finalizer() string { return initialization.CleanupFinalizerPrefix + m.Name }

// invoke calls fn and then, however fn ends, done. Calls for one object never overlap,
// so a clean-up cannot overtake the work that it undoes.
func (m *member) invoke(ctx context.Context, fn Func, call Call, content []byte, done func([]byte, error)) {
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "initializer", m.Name, "object", logRef(call.Namespace, call.Name))
	var edited []byte
	var err error
	defer func() {
		if r := recover(); r != nil {
			logger.Error(oneLine(fmt.Errorf("%v", r)), "Initializer panicked", "stack", string(debug.Stack()))
		}
		done(edited, err)
	}()
	if err = m.lock(ctx, call.UID); err != nil {
		return
	}
	defer m.unlock(call.UID)
	if err = m.calls.acquire(ctx); err != nil {
		return
	}
	defer m.calls.release()
	if err = ctx.Err(); err != nil {
		return
	}
	err = errPanicked // stays if fn does not return
	edited, err = fn(klog.NewContext(ctx, logger), call, content)
}

func (m *member) lock(ctx context.Context, uid types.UID) error {
	for {
		earlier, busy := m.calling.LoadOrStore(uid, make(chan struct{}))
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

func (m *member) unlock(uid types.UID) {
	returned, _ := m.calling.LoadAndDelete(uid)
	close(returned.(chan struct{}))
}
