package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/outage"
)

// errRefused wraps the server's reason for not taking an answer.
var errRefused = errors.New("the server refused the initializer's write")

// storeFinalizer stores the head's clean-up finalizer, so that the clean-up runs however the call ends, and even if this program does.
func (t *turn) storeFinalizer(ctx context.Context) error {
	w := t.workers[0]
	if w.CleanUp == nil || slices.Contains(t.base.Finalizers, w.finalizer()) {
		return nil
	}
	content := t.base.content()
	content.addFinalizer(w.finalizer())
	err := t.storeWithinStep(ctx, update{manager: w.Name}, content)
	if errors.Is(err, errRefused) {
		// The function may want to reject the object. Without the call, a step under Ignore would let it in.
		klog.FromContext(ctx).Error(oneLine(err), "Without its finalizer, only this process can clean up", "initializer", w.Name)
		return nil
	}
	return err
}

// storeWithinStep writes content, and stays at the step.
func (t *turn) storeWithinStep(ctx context.Context, how update, content *object) error {
	stored, err := t.put(ctx, how, t.base.answer(content, 0))
	if err != nil {
		return err
	}
	next := parseWaiting(stored)
	if !t.base.sameStep(next) {
		return errOver
	}
	t.base = next
	return nil
}

// storeResults stores the results. If their shared write is refused, it stores them
// one by one, so that the object stops at the step that is to blame.
func (t *turn) storeResults(ctx context.Context) error {
	for steps := len(t.results); len(t.results) > 0; {
		err := t.complete(ctx, steps)
		if errors.Is(err, errRefused) && steps > 1 {
			steps = 1
		} else if err != nil {
			return err
		}
	}
	return nil
}

// complete finishes the first steps with one write.
func (t *turn) complete(ctx context.Context, steps int) error {
	finished, finalizers := t.workers[:steps], slices.Clone(t.finalizers)
	var names []string
	for _, w := range finished {
		names = append(names, w.Name)
		if w.CleanUp != nil {
			finalizers = append(finalizers, w.finalizer())
		}
		if w.HandOver != nil {
			finalizers = append(finalizers, *w.HandOver)
		}
	}
	answer := t.base.answer(t.results[steps-1], steps)
	for _, finalizer := range finalizers {
		answer.addFinalizer(finalizer)
	}
	how, err := t.storeStatus(ctx, plaintext.Cut(strings.Join(names, ","), metav1validation.FieldManagerMaxLength), answer)
	if err != nil {
		return err
	}
	stored, err := t.put(ctx, how, answer)
	if err != nil {
		return err
	}
	t.task.answered = append(t.task.answered, t.base.state.Token)
	t.task.mu.Lock()
	for _, w := range finished {
		delete(t.task.unstored, w)
		w.histories.Delete(t.task.uid)
		w.turns.Release(1)
	}
	t.task.mu.Unlock()
	t.workers, t.results, t.finalizers = t.workers[steps:], t.results[steps:], finalizers
	if len(t.workers) == 0 {
		return nil
	}
	next := parseWaiting(stored)
	if next == nil || next.state.Head() != t.workers[0].Name {
		return errOver
	}
	t.base = next
	return nil
}

// reject fails the object as it is stored, without the function's edits.
func (t *turn) reject(ctx context.Context, reason error) error {
	name, answer := t.base.state.Head(), t.base.answer(t.base.content(), 0)
	if err := initialization.Reject(answer, name, reason); err != nil {
		return err
	}
	_, err := t.put(ctx, update{manager: name}, answer)
	return err
}

// put writes an answer. It outlasts outages, and conflicts that leave the answer valid, without another call of the function.
func (t *turn) put(ctx context.Context, how update, answer *object) ([]byte, error) {
	for pause := newBackoff(); ; {
		stored, err := t.task.client.put(ctx, t.base.object, how, t.base.replacement(*answer))
		switch {
		case err == nil:
			return stored, nil
		case apierrors.HasStatusCause(err, initialization.CauseDenied):
			klog.FromContext(ctx).Info("The finished object was denied", "initializer", how.manager, "reason", oneLine(err))
			return nil, errOver
		case outage.Is(err):
			err = t.waitOut(ctx, err, pause())
		default:
			err = t.rebase(ctx, err, pause)
		}
		if err != nil {
			return nil, err
		}
	}
}

// rebase finds out what a refusal means, and returns nil if the write is worth repeating.
func (t *turn) rebase(ctx context.Context, refusal error, pause func() time.Duration) error {
	o, err := t.task.client.reread(ctx, t.base.object)
	switch {
	case outage.Is(err):
		return t.waitOut(ctx, err, pause())
	case err != nil:
		return fmt.Errorf("%w: %w; and then: %w", errRefused, refusal, err)
	}
	fresh, _ := asWaiting(o) // the informer reports unreadable state
	switch {
	case !t.base.sameStep(fresh): // it is gone, another copy answered, or time ran out
		return errOver
	case !apierrors.IsConflict(refusal) || fresh.ResourceVersion == t.base.ResourceVersion:
		return fmt.Errorf("%w: %w", errRefused, refusal)
	case !t.base.sameInput(fresh):
		return errChanged
	}
	t.base = fresh
	return nil
}

// waitOut reports an outage and pauses, unless the step ends first.
func (t *turn) waitOut(ctx context.Context, cause error, pause time.Duration) error {
	if ctx.Err() != nil || t.base.state.CheckTurn(false, time.Now()) != nil {
		return errOver
	}
	t.reportFailure(ctx, fmt.Errorf("%w: %w", errRefused, cause))
	for paused := time.After(pause); ; {
		select {
		case <-paused:
			return nil
		case <-ctx.Done():
			return errOver
		case <-t.step.Done():
			if err := t.checkStep(); err != nil {
				return err
			}
		}
	}
}

func (t *turn) reportFailure(ctx context.Context, err error) {
	klog.FromContext(ctx).Error(oneLine(err), "Initializer will retry", "initializer", t.base.state.Head())
	t.report(ctx, "retrying: "+err.Error())
}

// report shows the head's progress, whatever else has changed. The step goes on whether or not that works.
func (t *turn) report(ctx context.Context, message string) {
	if message = plaintext.Cut(message, initialization.MaxMessageBytes); message == t.base.state.Message {
		return
	}
	// Without the list of steps, the report also holds if someone has added one.
	name, marks := t.base.state.Head(), t.base.withState(object{}, initialization.State{Message: message})
	stored, err := t.task.client.patchMetadata(ctx, t.base.object, name, map[string]any{"labels": marks.Labels, "annotations": marks.Annotations})
	if err == nil {
		if fresh := parseWaiting(stored); t.base.sameInput(fresh) {
			t.base = fresh
		}
	} else if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(oneLine(err), "Could not report progress", "initializer", name)
	}
}
