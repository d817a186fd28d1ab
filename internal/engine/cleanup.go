package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
)

// cleanupTime is how long the server waits for an initializer's finalizer.
const cleanupTime = 5 * time.Minute

// unstoredCall is a call by this process whose answer was not stored, and which may need a clean-up.
// The worker's finalizer is not enough to tell: another copy may drop it while the call still runs.
type unstoredCall struct {
	object *object
	// skipped is set if the step timed out under Ignore.
	skipped bool
}

// history is what this process knows of a worker's calls for one object. The worker's lock for that object guards it.
type history struct {
	// edited is what the last call that succeeded returned.
	edited []byte
	// undone is set if the clean-up has run since the last call.
	undone bool
}

// initializeWithHistory calls the worker's function, and keeps what a clean-up must know of that.
func (w *worker) initializeWithHistory(ctx context.Context, call Call, document []byte) ([]byte, error) {
	known, _ := w.histories.LoadOrStore(call.UID, &history{})
	h := known.(*history)
	h.undone = false
	edited, err := w.Initialize(ctx, call, document)
	if err == nil {
		h.edited = edited
	}
	return edited, err
}

// watchForCleanUps watches all pending objects: one that fails has a later initializer's name in its label.
func (c *controller) watchForCleanUps(ctx context.Context) {
	workers := slices.DeleteFunc(slices.Collect(maps.Values(c.workers)), func(w *worker) bool { return w.CleanUp == nil })
	if len(workers) == 0 {
		return
	}
	keepDue := func(obj any) (any, error) {
		if o, ok := obj.(*object); ok && !slices.ContainsFunc(workers, func(w *worker) bool { return w.mustCleanUp(o) }) {
			slim := &object{}
			slim.Namespace, slim.Name, slim.UID, slim.ResourceVersion = o.Namespace, o.Name, o.UID, o.ResourceVersion
			return slim, nil
		}
		return obj, nil
	}
	c.client.inform(ctx, initialization.Label, keepDue, func(before, after *object) {
		for _, w := range workers {
			// A deletion after a skip needs a clean-up of its own, which drops the finalizer.
			if w.mustCleanUp(after) && (!w.mustCleanUp(before) || before.DeletionTimestamp == nil && after.DeletionTimestamp != nil) {
				c.running.Go(func() { w.cleanUpStored(logging(ctx, after), after) })
			}
		}
	})
}

// mustCleanUp reports whether o, which may be nil, has the worker's finalizer and will not be revealed with its work.
func (w *worker) mustCleanUp(o *object) bool {
	return o != nil && slices.Contains(o.Finalizers, w.finalizer()) && (o.DeletionTimestamp != nil || o.skips(w.Name))
}

// cleanUpStored is the clean-up that o's finalizer asks for.
func (w *worker) cleanUpStored(ctx context.Context, o *object) {
	undone := false
	w.retryCleanUp(ctx, o, func(ctx context.Context) error {
		if !undone {
			if err := w.undo(ctx, o); err != nil {
				return err
			}
			undone = true
		}
		if o.DeletionTimestamp == nil {
			return nil // The step was skipped. The reveal removes the finalizer, and a write now would disturb the next step.
		}
		return retry.RetryOnConflict(retry.DefaultRetry, func() error { return w.dropFinalizers(ctx, o) })
	})
}

// cleanUpUnstored undoes a call, unless the object goes on with the same work by another copy.
func (w *worker) cleanUpUnstored(ctx context.Context, call *unstoredCall) {
	o := call.object
	known, called := w.histories.Load(o.UID)
	if !called {
		return
	}
	w.retryCleanUp(ctx, o, func(ctx context.Context) error {
		if !call.skipped {
			// Only the server can say: in a watch, losing the step to another copy looks like a deletion.
			fresh, err := w.client.reread(ctx, o)
			if err != nil {
				return err
			}
			if fresh != nil && !w.isAbandoned(fresh) {
				w.histories.Delete(o.UID)
				return nil
			}
		}
		if err := w.undo(ctx, o); err != nil {
			return err
		}
		// The informer may have yet to show the finalizer, for which the clean-up need not run again.
		time.AfterFunc(cleanupTime, func() { w.histories.CompareAndDelete(o.UID, known) })
		return nil
	})
}

// isAbandoned reports whether o will never be revealed with the worker's work.
func (w *worker) isAbandoned(o *object) bool {
	state, _ := initialization.Read(o)
	return state != nil && (state.Result != nil || o.DeletionTimestamp != nil || o.skips(w.Name))
}

// retryCleanUp repeats attempt until it succeeds, or the server has stopped waiting for it.
func (w *worker) retryCleanUp(ctx context.Context, o *object, attempt func(context.Context) error) {
	logger := klog.LoggerWithValues(klog.FromContext(ctx), "initializer", w.Name)
	limited, cancel := context.WithTimeout(ctx, cleanupTime)
	defer cancel()
	err := newBackoff().Until(limited, true, true, func(ctx context.Context) (bool, error) {
		if err := w.cleanUps.Acquire(ctx, 1); err != nil {
			return false, err
		}
		defer w.cleanUps.Release(1)
		err := attempt(ctx)
		if err != nil && ctx.Err() == nil {
			logger.Error(oneLine(err), "Clean-up will be retried")
			return false, nil
		}
		return true, err
	})
	if err != nil && ctx.Err() == nil {
		logger.Error(oneLine(err), "Giving up the clean-up")
		w.histories.Delete(o.UID)
	}
}

// undo calls the clean-up function, unless that has run since this process's last call.
func (w *worker) undo(ctx context.Context, o *object) error {
	cleanUp := func(ctx context.Context, call Call, document []byte) ([]byte, error) {
		h := &history{}
		if known, called := w.histories.Load(o.UID); called {
			h = known.(*history)
		}
		if h.undone {
			return nil, nil
		}
		if h.edited != nil {
			document = h.edited
		}
		_, err := w.CleanUp(ctx, call, document)
		if err == nil {
			*h = history{undone: true}
		}
		return nil, err
	}
	state, _ := initialization.Read(o)
	done := make(chan outcome, 1)
	go w.invoke(ctx, cleanUp, newCall(o, state), o.content(), done)
	return (<-done).err
}

// dropFinalizers also drops the one that the worker hands over to, whose operator will never see the object.
func (w *worker) dropFinalizers(ctx context.Context, o *object) error {
	fresh, err := w.client.reread(ctx, o)
	if fresh == nil || !slices.Contains(fresh.Finalizers, w.finalizer()) {
		return err
	}
	kept := slices.DeleteFunc(fresh.Finalizers, func(f string) bool { return f == w.finalizer() || w.HandOver != nil && f == *w.HandOver })
	_, err = w.client.patchMetadata(ctx, o, w.Name, map[string]any{"resourceVersion": fresh.ResourceVersion, "finalizers": kept})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
