// Package fairness fits upstream's priority and fairness to a server that holds creates.
package fairness

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// maxRequests is how many requests of one user can run or wait at one level.
const maxRequests = 10000

// shares limits the seats that one user has at a time. Upstream's queues decide only who gets the
// next free seat, so requests that stall, on a body or a webhook, could come to have them all.
type shares struct {
	seats int64

	mu     sync.Mutex
	byUser map[string]*share
}

type share struct {
	*semaphore.Weighted
	requests int
}

func newShares(seats int) *shares {
	return &shares{seats: int64(max(seats, 1)), byUser: map[string]*share{}}
}

// run calls f once the seats fit in the user's share. It does not if ctx ends first, or too many wait.
func (s *shares) run(ctx context.Context, user string, seats int, f func()) {
	own := s.enter(user)
	if own == nil {
		return
	}
	defer s.leave(user, own)
	weight := min(int64(seats), s.seats)
	if own.Acquire(ctx, weight) != nil {
		return
	}
	defer own.Release(weight)
	f()
}

func (s *shares) enter(user string) *share {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.byUser[user]
	if own == nil {
		own = &share{Weighted: semaphore.NewWeighted(s.seats)}
		s.byUser[user] = own
	}
	if own.requests == maxRequests {
		return nil
	}
	own.requests++
	return own
}

func (s *shares) leave(user string, own *share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own.requests--; own.requests == 0 {
		delete(s.byUser, user)
	}
}
