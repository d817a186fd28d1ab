package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

type invariant string

const (
	hidden   invariant = "1 (no ordinary client sees a pending object)"
	ordered  invariant = "2 (a revealed object passed all its steps in order, or an Ignore step timed out)"
	durable  invariant = "3 (a create answered 201 exists until a user deletes it)"
	finite   invariant = "4 (once all deadlines have passed, nothing is pending or staged)"
	leakFree invariant = "5 (no goroutine or waiter is left behind)"
	passed   invariant = "6 (every value that a guarded field ever took was passed by its checks)"
	kept     invariant = "7 (the server never deletes or hides a live object)"
)

// spareGoroutines allows for the pools of a server that has been busy.
const spareGoroutines = 25

// transient are frames that no goroutine of an idle server has: a held create, a write, a chore, and a call of a webhook.
var transient = []string{"/gate/hold.(*Filter).await", "/gate/filter.", "/gate/tracker.(*Backend).Swap", "/gate/selfcall.", "/gate/push."}

// judge holds the history to the rules, and what the clients were told to the history.
func (w *world) judge() {
	w.mu.Lock() // After a fatal error, the clients are still at work.
	sightings, replies := maps.Clone(w.sightings), slices.Clone(w.replies)
	w.mu.Unlock()
	err := w.catchUp()
	h := w.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := errors.Join(err, h.err); err != nil {
		w.t.Errorf("the history is incomplete: %v", err)
		return
	}
	w.mu.Lock()
	deletions := maps.Clone(w.deletions)
	w.mu.Unlock()

	for _, l := range h.lives {
		w.count("objects stored")
		if l.kind.checked() {
			w.judgeChecks(l, deletions[l.uid])
		} else {
			w.judgeSteps(l)
		}
		if last := l.last(); !deletions[l.uid] && (last.gone || last.DeletionTimestamp != "") && last.state().Result == nil {
			w.violate(durable, "the server deleted an object that had not failed: %v", l)
		} else if !last.gone && h.current[l.kind.prefix()+l.name] != l {
			w.violate(durable, "another object was written over %v", l)
		}
	}
	for uid, revision := range sightings {
		if l := h.lives[uid]; l == nil || l.reveal() == nil || revision < l.reveal().revision {
			w.violate(hidden, "a client saw revision %d of %v", revision, l)
		}
	}
	for _, r := range replies {
		w.judgeReply(r, h.lives[r.uid], deletions[r.uid])
	}
}

func (w *world) judgeSteps(l *life) {
	if l.kind.position(&l.versions[0].meta) != 0 {
		w.violate(ordered, "it did not begin at the first step: %v", l)
		return
	}
	for i := 1; i < len(l.versions); i++ {
		before, after := &l.versions[i-1], &l.versions[i]
		from, to := l.kind.position(&before.meta), l.kind.position(&after.meta)
		failed := before.state().Result
		var fault string
		switch {
		case before.gone:
			fault = "came back after its deletion"
		case to != from && to != from+1:
			fault = "went back, or past a step"
		case failed != nil && !cmp.Equal(failed, after.state().Result):
			fault = "had failed, and that was not final"
		case to == from:
			if result := after.state().Result; result != nil && causeIn(result.Details) == timedOut && (l.kind.steps[from].ignore || early(before, after)) {
				fault = "timed out before its deadline, or under Ignore"
			}
		case before.DeletionTimestamp != "":
			fault = "went on after its deletion began"
		case after.Annotations[l.kind.steps[from].signatureKey()] == l.uid:
			w.count("steps finished")
		case l.kind.steps[from].ignore && !early(before, after):
			w.count("steps skipped under Ignore")
		default:
			fault = "passed a step without its initializer's answer"
		}
		if fault != "" {
			w.violate(ordered, "at revision %d it %s: %v", after.revision, fault, l)
			return
		}
	}
	if reveal := l.reveal(); reveal != nil {
		w.count("objects revealed")
		for _, s := range l.kind.steps {
			if signature, signed := reveal.Annotations[s.signatureKey()]; signature != l.uid && (signed || !s.ignore) {
				w.violate(ordered, "the work of %s is lost, or was for another object: %v", s.name, l)
			}
		}
	}
}

// judgeChecks goes through the forms in which an object was live.
func (w *world) judgeChecks(l *life, userDeleted bool) {
	var before *document
	for _, v := range l.versions {
		switch {
		case before != nil && (v.pending() || !userDeleted && (v.gone || v.DeletionTimestamp != "")):
			w.violate(kept, "at revision %d it was deleted or hidden: %v", v.revision, l)
			return
		case v.pending() || v.gone:
			continue
		}
		after := v.document()
		if before == nil && l.kind.stamped() && v.Annotations[stamp.signatureKey()] != l.uid {
			w.violate(ordered, "the work of %s is lost, or was for another object: %v", stamp.name, l)
		}
		for _, c := range checks {
			switch t, needed := c.transitionOf(before, after); {
			case !needed:
			case !w.usePass(t, v.heard):
				w.violate(passed, "at revision %d %s had not passed the value %d: %v", v.revision, c.name, t.to, l)
			case v.revision == l.versions[0].revision:
				w.count("checked creates stored in one write")
			case before == nil:
				w.count("passes used by creates")
			case t.matched != t.match:
				w.count("passes used to put a label on or take it off")
			default:
				w.count("passes used to change a value")
			}
		}
		before = after
	}
}

// early reports whether a write came before the deadline of the version that it replaced.
func early(before, after *version) bool { return after.heard.Before(before.state().Deadline) }

func (w *world) judgeReply(r reply, l *life, userDeleted bool) {
	if l == nil {
		if r.outcome != checkRejected { // A quick check rejects an object before it is stored.
			w.violate(durable, "a create was answered %s for %v", r.outcome, l)
		}
		return
	}
	end := l.reveal()
	revealed := end != nil
	if !revealed {
		end = l.last()
	}
	switch r.outcome {
	case created:
		if !revealed {
			w.violate(durable, "a create was answered 201 for %v", l)
		}
	case uninitialized:
		if r.patient && (revealed || end.gone) && r.at.Sub(end.heard) > longestHold/2 {
			w.violate(leakFree, "a create was held for %v after the end of %v", r.at.Sub(end.heard), l)
		}
	case deleted: // A server that has missed an object's last events knows only that it is gone.
		if revealed && !userDeleted || !end.gone && end.DeletionTimestamp == "" && !revealed {
			w.violate(durable, "a create was answered %s for %v", r.outcome, l)
		}
	default:
		if result := end.state().Result; result == nil || causeIn(result.Details) != r.outcome {
			w.violate(ordered, "a create was answered %s for %v", r.outcome, l)
		}
	}
}

// check notes a violation unless the condition comes to hold.
func (w *world) check(i invariant, condition func(context.Context) error) {
	if err := w.await(condition); err != nil {
		w.violate(i, "after %v: %v", patience, err)
		w.t.FailNow() // Each later check would wait as long.
	}
}

// checkNothingIsPending asks only etcd, since a request could wake a server up.
func (w *world) checkNothingIsPending() {
	w.check(finite, func(ctx context.Context) error {
		for _, k := range kinds {
			objects, err := w.stored(ctx, k)
			if err != nil {
				return err
			}
			for _, m := range objects {
				if m.pending() || m.Labels[stagedLabel] != "" {
					return fmt.Errorf("%s %s still waits: %s", k.name, m.Name, m.Annotations[stateAnnotation])
				}
			}
		}
		return nil
	})
}

// checkViews checks that each watcher, and a list from each server, has just what etcd has.
func (w *world) checkViews(watchers []*watcher) {
	for _, watcher := range watchers {
		w.check(durable, func(ctx context.Context) error {
			objects, err := w.stored(ctx, watcher.kind)
			code, list := watcher.server.get(ctx, watcher.kind.path())
			if err != nil || code != http.StatusOK {
				return errors.Join(err, fmt.Errorf("a list was answered %d", code))
			}
			want, listed := map[string]string{}, map[string]string{}
			for uid, m := range objects {
				want[uid] = m.Name
			}
			for _, item := range list.Items {
				listed[item.Metadata.UID] = item.Metadata.Name
			}
			if diff := cmp.Diff(want, listed) + cmp.Diff(want, watcher.snapshot(), cmpopts.EquateEmpty()); diff != "" {
				return fmt.Errorf("the %s of %s (-etcd +client):\n%s", watcher.kind.resource, watcher.server.name, diff)
			}
			return nil
		})
	}
}

func (w *world) checkNothingIsLeft() {
	for _, s := range w.servers {
		var stacks []string
		w.check(leakFree, func(ctx context.Context) error {
			if held, series, err := s.metric(ctx, "vestibule_held_creates "); err != nil || series != 1 || held != 0 {
				return errors.Join(err, fmt.Errorf("%s holds %v creates, in %d series", s.name, held, series))
			}
			for _, gauge := range []string{"vestibule_pending_objects", "vestibule_staged_changes"} {
				if tracked, _, err := s.metric(ctx, gauge+"{"); err != nil || tracked != 0 {
					return errors.Join(err, fmt.Errorf("%s of %s is %v", gauge, s.name, tracked))
				}
			}
			var err error
			if stacks, err = s.goroutines(ctx); err != nil {
				return err
			}
			return checkGoroutines(s, stacks)
		})
		w.t.Logf("%s had %d goroutines before the load, and has %d after it", s.name, s.idle, len(stacks))
	}
}

func checkGoroutines(s *server, stacks []string) error {
	origins := map[string]int{}
	for _, stack := range stacks {
		if slices.ContainsFunc(transient, func(frame string) bool { return strings.Contains(stack, frame) }) {
			return fmt.Errorf("%s is still in:\n%s", s.name, stack)
		}
		_, origin, _ := strings.Cut(stack, "created by ")
		origin, _, _ = strings.Cut(origin, " ")
		origins[origin]++
	}
	if len(stacks) > s.idle+spareGoroutines {
		return fmt.Errorf("%s had %d goroutines, and has %d, made by %v", s.name, s.idle, len(stacks), origins)
	}
	return nil
}
