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
	group *group
	task  *task
	// base is the stored object that the next write replaces.
	base *waiting
	// members are those of base's first steps that the turn has taken on. It holds a slot of each.
	members []*member
	// results are the contents that the first members returned, each built on the one before.
	results [][]byte
	// writeBy is when results stop waiting for company.
	writeBy time.Time
	// finalizers are those that the turn has stored. Later results do not know of them.
	finalizers []string
	quiet      bool
}

// take runs the turn, and arranges another if it fails.
func (t *turn) take(ctx context.Context) {
	err := t.run(ctx)
	over := err == nil || errors.Is(err, errOver) || ctx.Err() != nil
	changed := errors.Is(err, errChanged)
	if !over && !changed {
		t.reportFailure(ctx, err)
	}
	for _, m := range t.members {
		m.turns.release()
	}
	token, task := t.base.state.Token, t.task
	t.group.update(task, func() {
		task.inTurn = false
		if over {
			task.answered = append(task.answered, token)
			return
		}
		if task.retry.token != token {
			task.retry = retry{token: token}
		}
		task.retry.failures++
		task.retry.at = time.Now().Add(backoff(task.retry.failures))
		task.retry.quiet = task.retry.quiet || changed
	})
}

func (t *turn) run(ctx context.Context) error {
	if err := t.begin(ctx); err != nil {
		return err
	}
	content, err := t.base.content()
	if err != nil {
		return err
	}
	for deadline := t.base.state.Deadline; ; {
		result, err := t.call(ctx, content, deadline)
		if err != nil {
			return err
		}
		if result.err == nil {
			result.err = checkNamespaceEdit(t.group.client.resource.GroupResource(), content, result.content)
		}
		if result.err != nil {
			return t.fail(ctx, result.err)
		}
		if len(t.results) == 0 {
			t.writeBy = time.Now().Add(shareWindow)
		}
		content = result.content
		t.results = append(t.results, content)
		if !t.takeOnNext() {
			return t.flush(ctx)
		}
		deadline = time.Now().Add(time.Duration(t.base.state.Pending[len(t.results)].TimeoutSeconds) * time.Second)
	}
}

// fail stores the finished steps first, so that they are not repeated and the failure carries the right name.
func (t *turn) fail(ctx context.Context, cause error) error {
	if err := t.flush(ctx); err != nil {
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
	if t.group.writes == SeparateWrites || len(t.members) == len(state.Pending) || time.Until(state.Deadline) < shareMargin {
		return false
	}
	m := t.group.members[state.Pending[len(t.members)].Name]
	if m == nil || m.CleanUp != nil || !m.turns.tryAcquire() {
		return false
	}
	t.members = append(t.members, m)
	return true
}

type outcome struct {
	content []byte
	err     error
}

// call runs the last member's function. Meanwhile it writes progress, and earlier results
// that have waited long enough. An error means that the function was cancelled and left behind.
func (t *turn) call(ctx context.Context, content []byte, deadline time.Time) (outcome, error) {
	callCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	progress := newMailbox()
	done := t.start(callCtx, content, progress)

	var windowClosed, mayReport <-chan time.Time
	if len(t.results) > 0 {
		windowClosed = time.After(time.Until(t.writeBy))
	}
	reported := progress.filled
	for {
		var err error
		select {
		case result := <-done:
			if result.err != nil && callCtx.Err() != nil {
				return outcome{}, t.timedOut(ctx)
			}
			return result, nil
		case <-callCtx.Done():
			err = t.timedOut(ctx)
		case <-t.task.changed:
			err = t.checkStep()
		case <-windowClosed:
			err = t.flush(ctx)
		case <-reported:
			reported, mayReport = nil, time.After(progressInterval)
			if err = t.flush(ctx); err == nil && !t.quiet {
				t.report(ctx, progress.read())
			}
		case <-mayReport:
			reported = progress.filled
		}
		if err != nil {
			return outcome{}, err
		}
	}
}

// start calls the last member's function in a goroutine of its own.
func (t *turn) start(ctx context.Context, content []byte, progress *mailbox) <-chan outcome {
	g, task, base, m := t.group, t.task, t.base, t.members[len(t.members)-1]
	call := base.call(base.state)
	call.Progress = progress.write
	done := make(chan outcome, 1)
	initialize := m.Initialize
	if m.CleanUp != nil {
		initialize = g.cleaners[m].traced(initialize)
	}
	g.update(task, func() {
		task.calls++
		if m.CleanUp != nil {
			if task.unrecorded == nil {
				task.unrecorded = map[*member]*cleanup{}
			}
			if task.unrecorded[m] == nil {
				task.unrecorded[m] = &cleanup{object: base.object, unrecorded: true}
			}
		}
	})
	g.running.Go(func() {
		m.invoke(ctx, initialize, call, content, func(edited []byte, err error) {
			g.update(task, func() { task.calls-- })
			done <- outcome{edited, err}
		})
	})
	return done
}

// timedOut gives up the running step. What happens to the object is for the server to say.
func (t *turn) timedOut(ctx context.Context) error {
	if ctx.Err() != nil {
		return errOver
	}
	klog.FromContext(ctx).Info("Initializer ran out of time", "initializer", t.members[len(t.members)-1].Name, "object", t.base.logRef())
	if err := t.flush(ctx); err != nil {
		return err
	}
	return errOver
}

// checkStep returns errOver if the informer has seen the object go, or move on by another's write.
func (t *turn) checkStep() error {
	t.group.mu.Lock()
	defer t.group.mu.Unlock()
	latest := t.task.latest
	if latest == nil || !t.base.sameStep(latest) && !slices.Contains(t.task.answered, latest.state.Token) {
		return errOver
	}
	return nil
}
