package inflight

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// ErrHeld ends the handler's work on a request that waits for what is stored already. The client never gets it.
var ErrHeld = &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusAccepted}}

// Staged is the change for which an update waits, as its object had it at ResourceVersion.
type Staged struct {
	Ref             tracker.Ref
	About           reply.Change
	ResourceVersion string
}

// A Hold is a write that waits.
type Hold struct {
	// Staged is set for an update, and the next fields for a create.
	Staged *Staged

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

// Holds reports whether the request is a write that waits, given the code with which its handler answers.
func (r *Request) Holds(code int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.hold
	return h != nil && (h.Waiter != nil && code == http.StatusCreated || (h.Joined || h.Staged != nil) && code == http.StatusAccepted)
}

// Close ends the handler's part in the request, and hands over the hold if there is one.
func (r *Request) Close() *Hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.hold
	r.closed, r.hold = true, nil
	if h != nil {
		r.write, r.attempt = nil, Attempt{} // The wait may be long, and needs none of it.
	}
	return h
}
