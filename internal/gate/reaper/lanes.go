package reaper

import (
	"context"
	"sync"
	"time"

	"github.com/vestibule/vestibule/internal/gate/tracker"
)

const (
	// laneWidth is how many of one tenant's chores run at once.
	laneWidth = 8
	// slots is how many chores run at once in all, but for those that have stalled.
	slots = 32
	// stalledAfter is when a chore counts as waiting for something else, such as a webhook, and gives up its slot.
	stalledAfter = 100 * time.Millisecond
)

// lanes runs each tenant's chores apart, so that one whose chores stall delays only itself.
type lanes struct {
	slots   chan struct{}
	workers sync.WaitGroup

	mu       sync.Mutex
	byTenant map[tracker.Tenant]*lane
}

type lane struct {
	waiting []func()
	workers int
}

func newLanes() *lanes {
	return &lanes{slots: make(chan struct{}, slots), byTenant: map[tracker.Tenant]*lane{}}
}

// add runs the chore in its turn, unless ctx ends first.
func (l *lanes) add(ctx context.Context, tenant tracker.Tenant, chore func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.byTenant[tenant]
	if own == nil {
		own = &lane{}
		l.byTenant[tenant] = own
	}
	own.waiting = append(own.waiting, chore)
	if own.workers < laneWidth {
		own.workers++
		l.workers.Go(func() {
			for chore := l.next(tenant); chore != nil; chore = l.next(tenant) {
				l.run(ctx, chore)
			}
		})
	}
}

// next returns nil if the worker is to end.
func (l *lanes) next(tenant tracker.Tenant) func() {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.byTenant[tenant]
	if len(own.waiting) == 0 {
		if own.workers--; own.workers == 0 {
			delete(l.byTenant, tenant)
		}
		return nil
	}
	chore := own.waiting[0]
	own.waiting = own.waiting[1:]
	return chore
}

func (l *lanes) run(ctx context.Context, chore func()) {
	select {
	case <-ctx.Done():
		return
	case l.slots <- struct{}{}:
	}
	release := sync.OnceFunc(func() { <-l.slots })
	defer release()
	defer time.AfterFunc(stalledAfter, release).Stop()
	chore()
}
