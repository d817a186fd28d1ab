package inflight

import (
	"net/http"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// A Hold is a create that waits.
type Hold struct {
	Place *tracker.Place
	// Waiter is nil until the object is about to be stored.
	Waiter *tracker.Waiter
	// Generated is set if the server makes the name, and Joined for a retry, which stores nothing.
	Generated, Joined bool
	Digest            string

	// These outlive the request's way through the handler chain.
	Scope   *handlers.RequestScope
	Info    *request.RequestInfo
	Creator user.Info
}

// Release frees what the hold, which may be nil, has taken.
func (h *Hold) Release() {
	if h != nil {
		h.Waiter.Release()
		h.Place.Release()
	}
}

// SetHold replaces the hold of an earlier attempt, and releases that. If the request has been answered already, it releases h too.
func (r *Request) SetHold(h *Hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hold.Release()
	if r.hold = h; r.closed {
		h.Release()
		r.hold = nil
	}
}

// SetWaiter gives the hold a waiter in place of an earlier attempt's. If the request has been answered already, it releases w and returns false.
func (r *Request) SetWaiter(w *tracker.Waiter) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hold == nil {
		w.Release()
		return false
	}
	r.hold.Waiter.Release()
	r.hold.Waiter = w
	return true
}

// Holds reports whether the request is a create that waits, given the code with which its handler answers.
func (r *Request) Holds(code int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hold != nil && r.hold.Waiter != nil && (code == http.StatusCreated || r.hold.Joined && code == http.StatusAccepted)
}

// Close ends the handler's part in the request, and hands over the hold if there is one.
func (r *Request) Close() *Hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.hold
	r.closed, r.hold = true, nil
	if h != nil {
		r.write = nil // The wait may be long, and needs none of it.
	}
	return h
}
