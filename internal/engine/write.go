package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// errRefused wraps the server's reason for not taking an answer.
var errRefused = errors.New("the server refused the initializer's write")

// begin stores the head's clean-up finalizer, so that the clean-up runs however the call ends, and even if this program does.
func (t *turn) begin(ctx context.Context) error {
	m := t.members[0]
	if m.CleanUp == nil || slices.Contains(t.base.Finalizers, m.finalizer()) {
		return nil
	}
	content, err := t.base.content()
	if err != nil {
		return err
	}
	err = t.amend(ctx, m.Name, writeMode{}, content, []string{m.finalizer()})
	if errors.Is(err, errRefused) {
		// The function may want to reject the object. Without the call, a step under Ignore would let it in.
		klog.FromContext(ctx).Error(oneLine(err), "Without its finalizer, only this process can clean up", "initializer", m.Name, "object", t.base.logRef())
		return nil
	}
	return err
}

// amend writes content and finalizers, and stays at the step.
func (t *turn) amend(ctx context.Context, manager string, mode writeMode, content []byte, finalizers []string) error {
	stamp, err := t.base.stamp(t.base.answer(0))
	if err != nil {
		return err
	}
	stamp.Finalizers = finalizers
	stored, err := t.put(ctx, manager, mode, content, stamp)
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

// flush stores the results. If their shared write is refused, it stores them
// one by one, so that the object stops at the step that is to blame.
func (t *turn) flush(ctx context.Context) error {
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
	finished := t.members[:steps]
	stamp, err := t.base.stamp(t.base.answer(steps))
	if err != nil {
		return err
	}
	stamp.Finalizers = slices.Clone(t.finalizers)
	names := make([]string, steps)
	for i, m := range finished {
		names[i] = m.Name
		if m.CleanUp != nil {
			stamp.Finalizers = append(stamp.Finalizers, m.finalizer())
		}
		if m.HandOver != nil {
			stamp.Finalizers = append(stamp.Finalizers, *m.HandOver)
		}
	}
	manager := plaintext.Cut(strings.Join(names, ","), metav1validation.FieldManagerMaxLength)
	mode, err := t.storeStatus(ctx, manager, t.results[steps-1])
	if err != nil {
		return err
	}
	stored, err := t.put(ctx, manager, mode, t.results[steps-1], stamp)
	if err != nil {
		return err
	}
	t.group.update(t.task, func() {
		t.task.answered = append(t.task.answered, t.base.state.Token)
		for _, m := range finished {
			if m.CleanUp != nil {
				delete(t.task.unrecorded, m)
				t.group.cleaners[m].traces.Delete(t.task.uid)
			}
			m.turns.release()
		}
	})
	t.members, t.results, t.finalizers = t.members[steps:], t.results[steps:], stamp.Finalizers
	if len(t.members) == 0 {
		return nil // nobody needs the reply, so it is not decoded
	}
	next := parseWaiting(stored)
	if next == nil || next.state.Head() != t.members[0].Name {
		return errOver
	}
	t.base = next
	return nil
}

// reject fails the object as it is stored, without the function's edits.
func (t *turn) reject(ctx context.Context, reason error) error {
	name := t.base.state.Head()
	stamp, err := t.base.stamp(t.base.answer(0))
	if err != nil {
		return err
	}
	if err := initialization.Reject(stamp, name, reason); err != nil {
		return err
	}
	content, err := t.base.content()
	if err != nil {
		return err
	}
	_, err = t.put(ctx, name, writeMode{}, content, stamp)
	return err
}

// put writes an answer. It outlasts outages, and conflicts that leave the answer valid, without another call of the function.
func (t *turn) put(ctx context.Context, manager string, mode writeMode, content []byte, stamp *metav1.ObjectMeta) ([]byte, error) {
	for failures := 1; ; {
		body, err := compose(t.base.object, content, stamp)
		if err != nil {
			return nil, err
		}
		stored, err := t.group.client.put(ctx, t.base.object, manager, mode, body)
		if err == nil {
			return stored, nil
		}
		if apierrors.HasStatusCause(err, initialization.CauseDenied) {
			klog.FromContext(ctx).Info("The finished object was denied", "initializer", manager, "object", t.base.logRef(), "reason", oneLine(err))
			return nil, errOver
		}
		if !isOutage(err) {
			var verdict error
			if verdict, err = t.rebase(ctx, err); verdict != nil {
				return nil, verdict
			}
		}
		if err != nil {
			if err := t.waitOut(ctx, err, backoff(failures)); err != nil {
				return nil, err
			}
			failures++
		}
	}
}

// rebase finds out what a refusal means. With no verdict and no outage, the write is worth repeating at once.
func (t *turn) rebase(ctx context.Context, refusal error) (verdict, outage error) {
	o, err := t.group.client.get(ctx, t.base.object)
	switch {
	case apierrors.IsNotFound(err):
		return errOver, nil
	case err != nil && isOutage(err):
		return nil, err
	case err != nil:
		return fmt.Errorf("%w: %w; and then: %w", errRefused, refusal, err), nil
	}
	fresh, _ := asWaiting(o) // the informer reports unreadable state
	switch {
	case !t.base.sameStep(fresh): // another copy answered, or time ran out
		return errOver, nil
	case !apierrors.IsConflict(refusal) || fresh.ResourceVersion == t.base.ResourceVersion:
		return fmt.Errorf("%w: %w", errRefused, refusal), nil
	case !t.base.sameInput(fresh):
		return errChanged, nil
	}
	t.base = fresh
	return nil, nil
}

// waitOut reports an outage and pauses, unless the step ends first.
func (t *turn) waitOut(ctx context.Context, outage error, pause time.Duration) error {
	if ctx.Err() != nil || time.Now().After(t.base.state.Deadline) {
		return errOver
	}
	t.reportFailure(ctx, fmt.Errorf("%w: %w", errRefused, outage))
	for paused := time.After(pause); ; {
		select {
		case <-paused:
			return nil
		case <-ctx.Done():
			return errOver
		case <-t.task.changed:
			if err := t.checkStep(); err != nil {
				return err
			}
		}
	}
}

func (t *turn) reportFailure(ctx context.Context, err error) {
	klog.FromContext(ctx).Error(oneLine(err), "Initializer will retry", "initializer", t.base.state.Head(), "object", t.base.logRef())
	t.report(ctx, "retrying: "+err.Error())
}

// report shows the head's progress. The step goes on whether or not that works.
func (t *turn) report(ctx context.Context, message string) {
	// Without the list of steps, the report also holds if someone has added one.
	state := &initialization.State{Token: t.base.state.Token, Message: plaintext.Cut(message, initialization.MaxMessageBytes)}
	if state.Message == t.base.state.Message {
		return
	}
	stored, err := t.patchState(ctx, state)
	if err != nil {
		if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(oneLine(err), "Could not report progress", "initializer", t.base.state.Head(), "object", t.base.logRef())
		}
		return
	}
	if fresh := parseWaiting(stored); t.base.sameInput(fresh) {
		t.base = fresh
	}
}

// patchState writes state whatever else has changed. The token keeps it from a later step, and the UID from another object.
func (t *turn) patchState(ctx context.Context, state *initialization.State) ([]byte, error) {
	stamp, err := t.base.stamp(state)
	if err != nil {
		return nil, err
	}
	stamp.UID = t.base.UID
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: *stamp})
	if err != nil {
		return nil, err
	}
	return t.group.client.patch(ctx, t.base.object, t.base.state.Head(), types.MergePatchType, patch)
}

// parseWaiting returns nil for a reply that is anything but a waiting object.
func parseWaiting(raw []byte) *waiting {
	o, err := parse(raw)
	if err != nil {
		return nil
	}
	w, _ := asWaiting(o)
	return w
}
