package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/klog/v2"
)

const (
	// shareWindow is how long a finished step waits for later ones to share its write.
	shareWindow = 250 * time.Millisecond
	// shareMargin is the least time before its deadline at which a step may wait at all.
	shareMargin = 2 * shareWindow
	// progressInterval is the least time between two reports of one call.
	progressInterval = 500 * time.Millisecond
)

var (
	errOver    = errors.New("the step is over")
	errChanged = errors.New("the object changed while the initializer had it")
)

// turn is one attempt at an object's head step, and at the steps that can share its write.
// One goroutine owns it, and makes all its requests.
type turn struct {
	task *task
	// step ends when the informer sees the object move on, which may be by the turn's own write.
	step context.Context
	// base is the stored object that the next write replaces.
	base *waiting
	// workers are those of base's first steps that the turn has taken on. It holds one of the turns of each.
	workers []*worker
	// results are the contents that the first workers returned, each built on the one before.
	results []*object
	// writeBy is when results are stored, even if a later step is still running.
	writeBy time.Time
	// finalizers are those that the turn has stored. Later results do not know of them.
	finalizers []string
	// quiet mutes progress after the object changed under a function. The
	// report itself may be the cause, if a webhook marks every update.
	quiet bool
}

// take runs the turn, and reports whether the step needs no other.
func (t *turn) take(ctx context.Context) (over bool) {
	switch err := t.run(ctx); {
	case err == nil || errors.Is(err, errOver) || ctx.Err() != nil:
		t.task.answered, over = append(t.task.answered, t.base.state.Token), true
	case errors.Is(err, errChanged):
		t.quiet = true
	default:
		t.reportFailure(ctx, err)
	}
	for _, w := range t.workers {
		w.turns.Release(1)
	}
	return over
}

func (t *turn) run(ctx context.Context) error {
	if err := t.storeFinalizer(ctx); err != nil {
		return err
	}
	for content, deadline := t.base.content(), t.base.state.Deadline; ; {
		result, err := t.call(ctx, content, deadline)
		if err != nil {
			return err
		}
		if content, err = t.accept(content, result); err != nil {
			return t.fail(ctx, err)
		}
		if len(t.results) == 0 {
			t.writeBy = time.Now().Add(shareWindow)
		}
		t.results = append(t.results, content)
		if !t.takeOnNext() {
			return t.storeResults(ctx)
		}
		deadline = time.Now().Add(time.Duration(t.base.state.Pending[len(t.results)].TimeoutSeconds) * time.Second)
	}
}

// accept returns what a function made of content, unless it failed or made an edit that an update would ignore.
func (t *turn) accept(content *object, result outcome) (*object, error) {
	if result.err != nil {
		return nil, result.err
	}
	edited, err := parse(result.edited)
	if err == nil && t.task.client.resource.GroupResource().String() == "namespaces" && !content.sameField(edited, "spec") {
		err = errors.New("an initializer cannot change a namespace's spec.finalizers; use metadata.finalizers")
	}
	return edited, err
}

// fail stores the finished steps first, so that they are not repeated and the failure carries the right name.
func (t *turn) fail(ctx context.Context, cause error) error {
	if err := t.storeResults(ctx); err != nil {
		return err
	}
	if rejection, ok := errors.AsType[*Rejection](cause); ok {
		return t.reject(ctx, rejection.Reason)
	}
	return cause
}

// takeOnNext adds the next step to the turn, if that can start now and share the write.
// One with a clean-up cannot: its finalizer must be stored first.
func (t *turn) takeOnNext() bool {
	state := t.base.state
	if t.task.writes == SeparateWrites || len(t.workers) == len(state.Pending) || time.Until(state.Deadline) < shareMargin {
		return false
	}
	w := t.task.workers[state.Pending[len(t.workers)].Name]
	if w == nil || w.CleanUp != nil || !w.turns.TryAcquire(1) {
		return false
	}
	t.workers = append(t.workers, w)
	return true
}

// call runs the last worker's function. Meanwhile it writes progress, and earlier results
// that have waited long enough. An error means that the function was cancelled and left behind.
func (t *turn) call(ctx context.Context, content *object, deadline time.Time) (outcome, error) {
	callCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	progress := make(latestMessage, 1)
	done := t.start(ctx, callCtx, content, progress)

	var windowClosed, mayReport <-chan time.Time
	if len(t.results) > 0 {
		windowClosed = time.After(time.Until(t.writeBy))
	}
	for reported := progress; ; {
		var err error
		select {
		case result := <-done:
			if result.err != nil && callCtx.Err() != nil {
				return outcome{}, t.timedOut(ctx)
			}
			return result, nil
		case <-callCtx.Done():
			err = t.timedOut(ctx)
		case <-t.step.Done():
			err = t.checkStep()
		case <-windowClosed:
			err = t.storeResults(ctx)
		case message := <-reported:
			reported, mayReport = nil, time.After(progressInterval)
			if err = t.storeResults(ctx); err == nil && !t.quiet {
				t.report(ctx, message)
			}
		case <-mayReport:
			reported = progress
		}
		if err != nil {
			return outcome{}, err
		}
	}
}

// latestMessage has room for one message, which a newer one replaces, so that a function never waits for the server.
type latestMessage chan string

func (l latestMessage) send(message string) {
	for {
		select {
		case l <- message:
			return
		case <-l:
		}
	}
}

// start calls the last worker's function in a goroutine of its own.
func (t *turn) start(ctx, callCtx context.Context, content *object, progress latestMessage) <-chan outcome {
	w, call, done := t.workers[len(t.workers)-1], newCall(t.base.object, t.base.state), make(chan outcome, 1)
	call.Progress = progress.send
	t.task.mu.Lock()
	defer t.task.mu.Unlock()
	initialize := w.Initialize
	if w.CleanUp != nil {
		initialize = w.initializeWithHistory
		if t.task.unstored[w] == nil {
			t.task.unstored[w] = &unstoredCall{object: t.base.object}
		}
	}
	t.task.spawn(ctx, func() { w.invoke(callCtx, initialize, call, content, done) })
	return done
}

// timedOut gives up the running step. What happens to the object is for the server to say.
func (t *turn) timedOut(ctx context.Context) error {
	if ctx.Err() != nil {
		return errOver
	}
	klog.FromContext(ctx).Info("Initializer ran out of time", "initializer", t.workers[len(t.workers)-1].Name)
	if err := t.storeResults(ctx); err != nil {
		return err
	}
	return errOver
}

// checkStep returns errOver if the informer has seen the object go, or move on by another's write.
func (t *turn) checkStep() error {
	var latest *waiting
	latest, t.step = t.task.view()
	if latest == nil || !t.base.sameStep(latest) && !slices.Contains(t.task.answered, latest.state.Token) {
		return errOver
	}
	return nil
}
