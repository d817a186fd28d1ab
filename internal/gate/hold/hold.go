// Package hold keeps a create waiting until its object is revealed.
//
// The filter stands outside the server's handler chain. By the time a create waits, the chain has
// returned, so the create takes no in-flight or priority-and-fairness seat.
package hold

import (
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/ticket"
)

// Filter gives each request its ticket, and holds the creates that admission and storage registered.
type Filter struct {
	*Desk
	// Chain is the server's whole handler chain, and API the handler inside it.
	Chain, API http.Handler
	// Wait is the longest hold of a request without a timeout. HostTimeout is when a host cuts a request that it proxies.
	Wait, HostTimeout time.Duration
	// Release is closed when the server is about to stop.
	Release <-chan struct{}
}

func (f *Filter) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	t := &ticket.Ticket{OptedIn: optsIn(req)}
	if req.Method != http.MethodPost && req.Method != http.MethodPut && req.Method != http.MethodPatch {
		f.Chain.ServeHTTP(w, req.WithContext(ticket.With(req.Context(), t)))
		return
	}
	req = req.WithContext(audit.WithAuditContext(req.Context())) // The chain adopts it, and the reply is logged in it.
	inner := req.WithContext(ticket.With(req.Context(), t))
	began := time.Now()
	wait, clientsOwn := f.longestWait(req)
	t.Apply = req.Method == http.MethodPatch && strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch+")
	t.WaitEnds, t.Body = began.Add(wait), sha256.New()
	_, _ = io.WriteString(t.Body, req.Method+" "+req.URL.Path+"\n") // A hash never fails.
	inner.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(req.Body, t.Body), req.Body}
	first := &firstReply{ResponseWriter: w, ticket: t}

	var h *ticket.Hold
	defer func() { // The chain may panic.
		if h == nil {
			h = t.Close()
		}
		if h != nil {
			h.Release()
		}
	}()
	f.Chain.ServeHTTP(responsewriter.WrapForHTTP1Or2(first), inner)
	if h = t.Close(); h == nil || h.Waiter == nil {
		return
	}
	if first.swallowed {
		auditStart(req.Context())
		f.await(req.Context(), h, t.WaitEnds)
	}
	outcome := h.Waiter.Outcome()
	if h.Generated && outcome.Revealed == nil && outcome.Failed == nil && !outcome.Deleted {
		// If the client was sent an error, the object may have been stored all the same.
		outcome = f.withdraw(req.Context(), h.Waiter)
	}
	h.Release() // A retry may follow the answer at once.
	if first.swallowed {
		// A client whose own time is up would not hear the answer to a retry.
		f.answer(w, req, h, &outcome, began, !clientsOwn || time.Now().Before(t.WaitEnds))
	} else {
		auditCutShort(req.Context())
	}
}

func optsIn(req *http.Request) bool {
	if !strings.Contains(req.URL.RawQuery, initialization.IncludeUninitialized) {
		return false
	}
	in, _ := strconv.ParseBool(req.URL.Query().Get(initialization.IncludeUninitialized))
	return in
}

// longestWait leaves time for our answer to arrive before the client or the host gives up. It reports whether the client's timeout decided.
func (f *Filter) longestWait(req *http.Request) (wait time.Duration, clientsOwn bool) {
	wait = f.Wait
	if strings.Contains(req.URL.RawQuery, "timeout=") {
		if timeout, err := time.ParseDuration(req.URL.Query().Get("timeout")); err == nil && timeout > 0 {
			wait, clientsOwn = timeout-min(timeout/5, 2*time.Second), true
		}
	}
	// An aggregating host sets this header. Its own queues may have used up some of its time.
	if limit := f.HostTimeout * 3 / 4; limit < wait && req.Header.Get("X-Forwarded-Uri") != "" {
		return limit, false
	}
	return wait, clientsOwn
}

func (f *Filter) await(ctx context.Context, h *ticket.Hold, until time.Time) {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-h.Waiter.Done():
	case <-h.Place.Lost():
	case <-timer.C:
	case <-ctx.Done():
	case <-f.Release:
	}
}

// firstReply keeps back the reply to a create that is held, and makes a 202 of one that opted in.
type firstReply struct {
	http.ResponseWriter
	ticket    *ticket.Ticket
	swallowed bool
}

var _ responsewriter.UserProvidedDecorator = &firstReply{}

func (r *firstReply) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *firstReply) WriteHeader(code int) {
	if r.swallowed = r.ticket.Holds(code); r.swallowed {
		return
	}
	if code == http.StatusCreated && r.ticket.OptedIn {
		if v := r.ticket.LastVerdict(); v != nil && v.To.HasLabel {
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
