package policies

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
)

// parameterWait bounds the wait for parameters. They may be in an API that is down,
// or in this server's own, to which a host sends no request until the server is ready.
const parameterWait = 30 * time.Second

// Readiness is a health check that fails until the policies that a server found at its start can be evaluated.
// It never fails again: a new policy must not take every replica out of service at once.
type Readiness struct {
	clock   clock.PassiveClock
	sources []*source

	once     sync.Once
	deadline time.Time
	passed   atomic.Bool
}

// Name is the check's name in /readyz.
func (*Readiness) Name() string { return "admission-policies" }

// Check does not wait for a kind that the host lacks or forbids. Only the requests that need it are refused.
func (r *Readiness) Check(*http.Request) error {
	if r.passed.Load() {
		return nil
	}
	for _, s := range r.sources {
		if !s.listed() {
			return errors.New("the policies have not loaded yet")
		}
	}
	r.once.Do(func() { r.deadline = r.clock.Now().Add(parameterWait) })
	for _, s := range r.sources {
		for _, policy := range s.bound() {
			if t := s.troubleOf(policy); t != nil && !t.lasting && r.clock.Now().Before(r.deadline) {
				return fmt.Errorf("policy %q: %w", policy, t.err)
			}
		}
		if !s.compiled() {
			return errors.New("the policies have not been compiled yet")
		}
	}
	r.passed.Store(true)
	return nil
}
