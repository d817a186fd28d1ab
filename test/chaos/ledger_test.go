package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// ledger is what the clients did and saw.
type ledger struct {
	mu         sync.Mutex
	counts     map[string]int
	violations map[invariant][]string
	// sightings has the earliest revision at which an ordinary client saw each UID.
	sightings map[string]int64
	// deletions has the UIDs that a user tried to delete.
	deletions map[string]bool
	replies   []reply
	// passes has when each review of a transition was first passed, by its uid.
	passes map[transition]map[string]time.Time
}

// A reply ended a create, and named its object.
type reply struct {
	uid string
	// outcome is created, or a cause.
	outcome string
	// patient is set if the creator set no timeout.
	patient bool
	at      time.Time
}

const created = "201"

func newLedger() *ledger {
	return &ledger{
		counts: map[string]int{}, violations: map[invariant][]string{}, sightings: map[string]int64{}, deletions: map[string]bool{}, passes: map[transition]map[string]time.Time{},
	}
}

func (l *ledger) count(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[what]++
}

func (l *ledger) counted(what string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[what]
}

func (l *ledger) violate(i invariant, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violations[i] = append(l.violations[i], fmt.Sprintf(format, args...))
}

// saw notes an object that an ordinary client was given.
func (l *ledger) saw(how string, m *meta) {
	if _, annotated := m.Annotations[stateAnnotation]; annotated || m.pending() {
		l.violate(hidden, "%s gave %s at revision %s, which waits for %q", how, m.Name, m.ResourceVersion, m.Labels[pendingLabel])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts["objects seen in "+how]++
	if earliest, ok := l.sightings[m.UID]; !ok || m.revision() < earliest {
		l.sightings[m.UID] = m.revision()
	}
}

func (l *ledger) willDelete(uid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deletions[uid] = true
}

func (l *ledger) willPass(t transition, review string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.passes[t] == nil {
		l.passes[t] = map[string]time.Time{}
	}
	if _, again := l.passes[t][review]; !again {
		l.passes[t][review] = time.Now()
	}
}

// usePass reports whether the transition was passed before then. A pass serves one write.
func (l *ledger) usePass(t transition, then time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for review, at := range l.passes[t] {
		if at.Before(then) {
			delete(l.passes[t], review)
			return true
		}
	}
	return false
}

func (l *ledger) answered(r reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.replies = append(l.replies, r)
}

// report prints the counts, and fails the test for each invariant that was violated.
func (w *world) report(took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var table strings.Builder
	for _, what := range slices.Sorted(maps.Keys(w.counts)) {
		fmt.Fprintf(&table, "\n%8d  %s", w.counts[what], what)
	}
	w.t.Logf("-seed=%d, in %v:%s", *seed, took.Round(time.Second), &table)
	for _, i := range slices.Sorted(maps.Keys(w.violations)) {
		all := w.violations[i]
		w.t.Errorf("invariant %s: violated %d times, such as:\n%s", i, len(all), strings.Join(all[:min(len(all), 5)], "\n"))
	}
}
