// Package hold keeps a create waiting until its object is revealed, and an update until its checks have passed.
//
// The filter stands outside the server's handler chain. By the time a write waits, the chain has
// returned, so the write takes no in-flight or priority-and-fairness seat.
package hold

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/responsewriter"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/tracker"
	"github.com/vestibule/vestibule/internal/kube"
)

// Filter gives each request its [inflight.Request], and holds the writes that admission and storage registered.
type Filter struct {
	*Entrance
	// Chain is the server's whole handler chain.
	Chain http.Handler
	// Wait is the longest hold of a request without a timeout. HostTimeout is when a host cuts a request that it proxies.
	Wait, HostTimeout time.Duration
	// Release is closed when the server is about to stop.
	Release <-chan struct{}

	Access *inflight.Access
	// OwnToken, if set, is the bearer token of requests that nothing gates.
	OwnToken string

	keptBytes atomic.Int64
}

func (f *Filter) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method != http.MethodPost && req.Method != http.MethodPut && req.Method != http.MethodPatch {
		f.Chain.ServeHTTP(w, req.WithContext(inflight.With(req.Context(), f.newRequest(req))))
		return
	}
	began, replays := f.Tracker.Clock.Now(), ""
	for req != nil {
		req, replays = f.serveWrite(w, req, began, replays)
	}
}

func (f *Filter) newRequest(req *http.Request) *inflight.Request {
	r := &inflight.Request{OptedIn: optsIn(req)}
	if f.OwnToken != "" {
		r.Own = subtle.ConstantTimeCompare([]byte(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")), []byte(f.OwnToken)) == 1
		r.MetadataOnly = strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata")
	}
	return r
}

// waitOf returns when the wait for a hold ends, and whether its writer is a controller, which has other work to do and its own retries.
func (f *Filter) waitOf(h *inflight.Hold, until time.Time) (_ time.Time, controller bool) {
	if !f.Access.IsController(h.Creator) {
		return until, false
	}
	now := f.Tracker.Clock.Now()
	return now.Add(min(until.Sub(now), kube.ControllerWait)), true
}

// serveWrite runs a write once. If it is to run again, it returns it, and the ID of the change that it waited for.
func (f *Filter) serveWrite(w http.ResponseWriter, arrived *http.Request, began time.Time, replays string) (*http.Request, string) {
	req := arrived.WithContext(audit.WithAuditContext(arrived.Context())) // The chain adopts it, and the reply is logged in it.
	wait, clientsOwn := f.longestWait(req)
	until := began.Add(wait)
	var update *kept
	if req.Method != http.MethodPost {
		update = &kept{}
	}
	h, unanswered := f.runChain(w, req, update, until, replays)
	defer h.Release()
	switch {
	case h == nil:
	case h.Staged != nil && !unanswered:
		auditCutShort(req.Context())
	case h.Staged != nil:
		if f.holdUpdate(w, req, h, len(update.bytes()), until, began) {
			return update.again(arrived), h.Staged.About.Summary.ID
		}
	case h.Waiter != nil:
		if update != nil {
			update.drop() // A create is not run again.
		}
		f.holdCreate(w, req, h, unanswered, until, began, clientsOwn)
	}
	return nil, ""
}

// runChain passes a write through the handler chain, and copies its body to update if that is set.
// It returns the write's hold, if it has one, and whether its reply was kept back.
func (f *Filter) runChain(w http.ResponseWriter, req *http.Request, update *kept, until time.Time, replays string) (_ *inflight.Hold, unanswered bool) {
	r := f.newRequest(req)
	r.Replays, r.WaitEnds, r.Body = replays, until, sha256.New()
	r.Apply = req.Method == http.MethodPatch && strings.HasPrefix(req.Header.Get("Content-Type"), "application/apply-patch+")
	_, _ = io.WriteString(r.Body, req.Method+" "+req.URL.Path+"\n") // A hash never fails.
	inner := req.WithContext(inflight.With(req.Context(), r))
	var copied io.Writer = r.Body
	if update != nil { // The chain strips the headers that authenticate a request, and a second run needs them.
		inner.Header, copied = req.Header.Clone(), io.MultiWriter(r.Body, update)
	}
	inner.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(req.Body, copied), req.Body}
	first := &firstReply{ResponseWriter: w, request: r}

	defer func() { r.Close().Release() }() // There is a hold left only if the chain has panicked.
	f.Chain.ServeHTTP(responsewriter.WrapForHTTP1Or2(first), inner)
	return r.Close(), first.swallowed
}

// holdCreate waits for a pending object and answers, unless the handler chain has answered already.
func (f *Filter) holdCreate(w http.ResponseWriter, req *http.Request, h *inflight.Hold, unanswered bool, until, began time.Time, clientsOwn bool) {
	until, controller := f.waitOf(h, until)
	counts := controller && (h.Generated || h.Waiter.Ref.Resource == corev1.Resource("pods"))
	if unanswered {
		auditStart(req.Context())
		f.await(req.Context(), h.Waiter.Done(), h.Place, until)
	}
	outcome := h.Waiter.Outcome()
	if (h.Generated || counts) && outcome.Revealed == nil && outcome.Failed == nil && !outcome.Deleted {
		// If the client was sent an error, the object may have been stored all the same.
		outcome = f.endWait(req.Context(), h.Waiter, counts)
	}
	h.Release() // A retry may follow the answer at once.
	if unanswered {
		f.answer(w, req, h, &outcome, began, f.mayRetry(clientsOwn) && !controller)
	} else {
		auditCutShort(req.Context())
	}
}

// mayRetry reports whether a client should send its request again when the wait ends. One whose own time is up would not hear the answer.
// When this server stops, the retry would reach one that does not expect it yet, and that may say that the object exists.
func (f *Filter) mayRetry(clientsOwn bool) bool {
	select {
	case <-f.Release:
		return false
	default:
		return !clientsOwn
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

func (f *Filter) await(ctx context.Context, done <-chan struct{}, place *tracker.Place, until time.Time) {
	timer := f.Tracker.Clock.NewTimer(until.Sub(f.Tracker.Clock.Now()))
	defer timer.Stop()
	select {
	case <-done:
	case <-place.Lost():
	case <-timer.C():
	case <-ctx.Done():
	case <-f.Release:
	}
}

// firstReply keeps back the reply to a write that is held, and makes a 202 of a create that opted in.
type firstReply struct {
	http.ResponseWriter
	request   *inflight.Request
	swallowed bool
}

var _ responsewriter.UserProvidedDecorator = &firstReply{}

func (f *firstReply) Unwrap() http.ResponseWriter { return f.ResponseWriter }

func (f *firstReply) WriteHeader(code int) {
	if f.swallowed = f.request.Holds(code); f.swallowed {
		return
	}
	if code == http.StatusCreated && f.request.OptedIn && isPending(f.request.LastWrite()) {
		code = http.StatusAccepted
	}
	f.ResponseWriter.WriteHeader(code)
}

// isPending reports whether a create has stored a pending object.
func isPending(w *inflight.Write) bool { return w != nil && w.Decision.After().Marks.HasLabel }

func (f *firstReply) Write(p []byte) (int, error) {
	if f.swallowed {
		return len(p), nil
	}
	return f.ResponseWriter.Write(p)
}

// Flush would send a 200 in place of the reply that is kept back.
func (f *firstReply) Flush() {
	if flusher, ok := f.ResponseWriter.(http.Flusher); ok && !f.swallowed {
		flusher.Flush()
	}
}
