// Package hold keeps a create waiting until its object is revealed.
//
// The filter stands outside the server's handler chain. By the time a create waits, the chain has
// returned, so the create takes no in-flight or priority-and-fairness seat.
package hold

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/ticket"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// Filter gives each request its ticket, and holds the creates that storage registered.
type Filter struct {
	// Chain is the server's whole handler chain, and API the handler inside it.
	Chain, API http.Handler
	Serializer runtime.NegotiatedSerializer
	Tracker    *tracker.Tracker
	// Wait is the longest hold. HostTimeout is when a host cuts a request that it proxies.
	Wait, HostTimeout time.Duration
	// Release is closed when the server is about to stop.
	Release <-chan struct{}
}

func (f *Filter) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	t := &ticket.Ticket{OptedIn: optsIn(req)}
	inner := req.WithContext(ticket.With(req.Context(), t))
	if req.Method != http.MethodPost && req.Method != http.MethodPut && req.Method != http.MethodPatch {
		f.Chain.ServeHTTP(w, inner)
		return
	}
	t.Apply = req.Method == http.MethodPatch && strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch+")
	began := time.Now()
	first := &firstReply{ResponseWriter: w, ticket: t}

	var h *ticket.Hold
	defer func() { // The chain may panic.
		if h == nil {
			h = t.Close()
		}
		if h != nil {
			h.Waiter.Release()
		}
	}()
	f.Chain.ServeHTTP(responsewriter.WrapForHTTP1Or2(first), inner)
	if h = t.Close(); h == nil {
		return
	}
	if first.swallowed {
		f.await(req.Context(), h, began.Add(f.longestWait(req)))
	}
	outcome := h.Waiter.Outcome()
	if h.Generated && outcome.Revealed == nil && outcome.Failed == nil && !outcome.Deleted {
		// If the client was sent an error, the object may have been stored all the same.
		outcome = f.withdraw(req.Context(), h.Waiter)
	}
	if first.swallowed && req.Context().Err() == nil {
		f.answer(w, req, h, &outcome)
	}
}

func optsIn(req *http.Request) bool {
	if !strings.Contains(req.URL.RawQuery, initialization.IncludeUninitialized) {
		return false
	}
	in, _ := strconv.ParseBool(req.URL.Query().Get(initialization.IncludeUninitialized))
	return in
}

// longestWait leaves time for our answer to arrive before the client or the host gives up.
func (f *Filter) longestWait(req *http.Request) time.Duration {
	wait := f.Wait
	if timeout, err := time.ParseDuration(req.URL.Query().Get("timeout")); err == nil && timeout > 0 {
		wait = min(wait, timeout-min(timeout/5, 2*time.Second))
	}
	// An aggregating host sets this header. Its own queues may have used up some of its time.
	if req.Header.Get("X-Forwarded-Uri") != "" {
		wait = min(wait, f.HostTimeout*3/4)
	}
	return wait
}

func (f *Filter) await(ctx context.Context, h *ticket.Hold, until time.Time) {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-h.Waiter.Done():
	case <-timer.C:
	case <-ctx.Done():
	case <-f.Release:
	}
}

// firstReply keeps back the 201 of a create that is held, and makes a 202 of one that opted in.
type firstReply struct {
	http.ResponseWriter
	ticket    *ticket.Ticket
	swallowed bool
}

var _ responsewriter.UserProvidedDecorator = &firstReply{}

func (r *firstReply) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *firstReply) WriteHeader(code int) {
	if code == http.StatusCreated {
		if r.swallowed = r.ticket.Holds(); r.swallowed {
			return
		}
		if v := r.ticket.LastVerdict(); r.ticket.OptedIn && v != nil && v.To.HasLabel {
			code = http.StatusAccepted
		}
	}
	r.ResponseWriter.WriteHeader(code)
}

func (r *firstReply) Write(p []byte) (int, error) {
	if r.swallowed {
		return len(p), nil
	}
	return r.ResponseWriter.Write(p)
}

// Flush would send a 200 in place of the reply that is kept back.
func (r *firstReply) Flush() {
	if flusher, ok := r.ResponseWriter.(http.Flusher); ok && !r.swallowed {
		flusher.Flush()
	}
}
