package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

// A trial plays a random story, and keeps its own account of who has passed what.
type trial struct {
	story
	// reviews are all that the object has ever offered, in order.
	reviews []*review
	seen    map[string]int
}

// A review is one uid, and what it was opened for.
type review struct {
	uid              types.UID
	check, about     string
	requester        string
	opened           time.Time
	by               map[string]bool
	forced, unusable bool
}

var definitions = []string{
	"check a subjects=bob,carol if-labelled", "check a subjects=bob,carol approvals=2", "check a subjects=alice,bob",
	"check b if-labelled", "check b ignore timeout=20s", "uncheck a", "uncheck b",
}

// TestRandomChanges holds two invariants: every value that a guarded field takes was passed by its checks, and the server never deletes or hides a live object.
func TestRandomChanges(t *testing.T) {
	seen := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		r := &trial{story: story{now: epoch}, seen: seen}
		one := func(t *rapid.T, words ...string) string { return rapid.SampledFrom(words).Draw(t, "word") }
		r.do(t, one(t, definitions[:3]...))
		r.do(t, one(t, definitions[3:]...))
		write := func(t *rapid.T) {
			switch {
			case r.object == nil:
				r.do(t, one(t, "alice creates", "alice creates labelled", "root creates pending= labelled"))
			case r.read().Pending():
				r.do(t, one(t, "server reveals", "ivy edits", "root answers pending="))
			default:
				r.do(t, one(t, "alice", "alice", "bob")+" "+one(t, "sets 1", "sets 2", "labels", "unlabels", "touches"))
			}
		}
		answer := func(t *rapid.T) {
			if len(r.reviews) == 0 {
				t.Skip("there is nothing to answer")
			}
			old := r.reviews[len(r.reviews)-1-rapid.IntRange(0, min(3, len(r.reviews)-1)).Draw(t, "reviews ago")]
			r.answer(t, old, one(t, "bob passes", "carol passes", "compiled-in passes", "alice passes", "bob refuses", "root overrides"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": write, "write again": write, "answer": answer,
			"approve": func(t *rapid.T) {
				for _, turn := range r.read().Turns() {
					for _, who := range answerers(turn) {
						r.answer(t, r.reviewOf(turn.UID), who+" passes")
					}
				}
			},
			"send again": func(t *rapid.T) {
				who := one(t, "alice", "bob")
				if held, ok := r.held[who]; !ok || !r.live() {
					t.Skip("nothing was sent")
				} else {
					r.do(t, one(t, who+" replays", strings.Join(held.words, " ")))
				}
			},
			"upset": func(t *rapid.T) {
				if action := one(t, append([]string{"ivy withdraws", "after 25s", "unseen 25s", "after 61s", "delete"}, definitions...)...); r.object != nil {
					r.do(t, action)
				}
			},
		})

		// Left alone, nothing waits for longer than a check's time, and as long again to be sent.
		if r.live() {
			r.do(t, "after 120s")
			if len(r.object.Labels) > 0 {
				t.Fatalf("it still has the labels %v", r.object.Labels)
			}
		}
	})
	equal(t, fmt.Sprint("the ways in which a value came about, among ", seen), []string{"overridden", "passed", "skipped"}, slices.Sorted(maps.Keys(seen)))
}

func answerers(turn Turn) []string {
	if len(turn.Subjects) == 0 {
		return []string{"compiled-in"}
	}
	return []string{"bob", "carol"}
}

func (r *trial) live() bool { return r.object != nil && !r.read().Pending() }

func (r *trial) reviewOf(uid types.UID) *review {
	if i := slices.IndexFunc(r.reviews, func(old *review) bool { return old.uid == uid }); i >= 0 {
		return r.reviews[i]
	}
	return nil
}

func (r *trial) answer(t *rapid.T, to *review, action string) {
	r.noted = string(to.uid)
	if got := r.do(t, action+" "+strings.TrimSuffix(to.check, stepName(""))+" noted-uid"); strings.Contains(got, ": ") {
		return
	}
	switch who, verb, _ := strings.Cut(action, " "); verb {
	case "passes":
		to.by[who] = true
	case "overrides":
		to.forced = true
	case "refuses":
		to.unusable = true
	}
}

// do plays one action, and holds what it did to the invariants.
func (r *trial) do(t *rapid.T, action string) string {
	wasLive, before := r.live(), r.content
	got := r.play(strings.Fields(action))
	t.Logf("%s => %s", action, got)
	for _, turn := range r.read().Turns() {
		if r.reviewOf(turn.UID) == nil {
			r.reviews = append(r.reviews, &review{
				uid: turn.UID, check: turn.Name, about: r.asked[turn.Name], requester: r.read().Requester().Username, opened: r.now, by: map[string]bool{},
			})
		}
	}

	switch {
	case wasLive && !r.live() && action != "delete":
		t.Fatal("a live object was deleted or hidden")
	case !wasLive && r.live():
		r.judge(t, nil)
	case wasLive && r.content != before:
		r.judge(t, &before)
	}
	if r.live() && len(r.object.Labels) == 0 { // No verdict outlasts its change.
		for _, old := range r.reviews {
			old.unusable = true
		}
	}
	return got
}

// judge finds, for each check that the write needed, a review of that very write that has passed.
func (r *trial) judge(t *rapid.T, before *content) {
	for _, check := range r.needed(before, r.content) {
		how := ""
		for _, old := range r.reviews {
			delete(old.by, old.requester)
			switch {
			case old.about != check.Digest || old.unusable:
			case len(old.by) >= max(int(check.Approvals), 1):
				how = "passed"
			case old.forced:
				how = "overridden"
			case check.FailurePolicy == admissionregistrationv1.Ignore && r.now.Sub(old.opened) >= timeoutOf(check.Step):
				how = "skipped"
			}
		}
		if how == "" {
			t.Fatalf("this took effect without a pass: %s", check.Digest)
		}
		r.seen[how]++
	}
}
