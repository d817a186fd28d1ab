// Package ticket carries what the gate knows about one request between the handler chain, admission and storage.
package ticket

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"hash"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// Role says who makes a request. Only code in this process can make one that is not a Client's.
type Role int

const (
	// Client is any request from the network.
	Client Role = iota
	// CompiledIn is a write by one of the server's own initializers.
	CompiledIn
	// Server is a chore. It skips admission, but for the reveal check.
	Server
)

// A Ticket belongs to one request.
type Ticket struct {
	Role Role
	// OptedIn is set by ?includeUninitialized=true.
	OptedIn bool
	// Apply is set for a server-side apply.
	Apply bool
	// Answer, if set, is what storage returns to a GET.
	Answer *tracker.Outcome
	// Read is the object into which storage copied the Answer.
	Read runtime.Object
	// WaitEnds is when a create stops being held.
	WaitEnds time.Time
	// Body has taken in the request's method, path and body.
	Body hash.Hash

	// A handler that has timed out goes on in the background, so the rest needs a lock.
	mu      sync.Mutex
	closed  bool
	verdict *Verdict
	hold    *Hold
}

// Digest identifies a write and its sender, so that a retry can be told from another request.
// It is empty for the server's own requests.
func (t *Ticket) Digest(sender user.Info) string {
	if t == nil || t.Body == nil || sender == nil {
		return ""
	}
	sum := sha256.Sum256(append(t.Body.Sum(nil), sender.GetName()...))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// A Verdict is what admission decided about the marks of one write. Storage holds the write to it.
type Verdict struct {
	Resource schema.GroupResource
	// UID is empty in a create until validation has seen it.
	UID types.UID
	// Claim is the annotation that the client sent with a create.
	Claim *string
	// From and Old are the stored object's marks and state. A create has none.
	From rules.Marks
	Old  *initialization.State
	// To and New are the marks and state to store. For a reveal, To is empty and New has no pending step.
	To  rules.Marks
	New *initialization.State
	// Unchanged is set in an update that changes nothing, which no plugin need see.
	Unchanged bool
	// Finalizers are those that a rejection leaves on the object.
	Finalizers []string
	// Bypassed is set in a create that was allowed to have no steps.
	Bypassed bool
	// Warnings are from the reveal check.
	Warnings []string
	// Denial is why the reveal check refused the finished object.
	Denial *metav1.Status
}

// Reveals reports whether the write ends the object's initialization.
func (v *Verdict) Reveals() bool { return v.From.HasLabel && !v.To.HasLabel }

// Fails reports whether the write gives the object its result. Nothing may stand in the way of that.
func (v *Verdict) Fails() bool { return v.New != v.Old && v.New.Result != nil }

// ErrFails ends the store's work on a write that fails its object, before any validation. Storage then stores the verdict alone.
var ErrFails = errors.New("the write fails the object")

// Deny notes that the finished object is refused, and returns the error for the writer.
// Storage fails the object when that error has ended the write, so a dry run fails nothing.
func (v *Verdict) Deny(err error) error {
	status, denied := rules.Denial(err)
	if !denied {
		return err
	}
	v.Denial = &status
	return denial{*rules.Fail(v.Old, status, initialization.CauseDenied).Result, status.Details}
}

type denial struct {
	status  metav1.Status
	details *metav1.StatusDetails
}

func (d denial) Error() string { return d.status.Message }

func (d denial) Status() metav1.Status {
	status := *d.status.DeepCopy()
	if d.details != nil {
		status.Details.Group, status.Details.Name = d.details.Group, d.details.Name
	}
	return status
}

// A Hold is a create that waits.
type Hold struct {
	Place *tracker.Place
	// Waiter is nil until the object is about to be stored.
	Waiter *tracker.Waiter
	// Generated is set if the server makes the name.
	Generated bool
	// Joined is set for a retry, which stores nothing.
	Joined bool
	Digest string

	// Scope, Request and Creator are the request's. They outlive its way through the handler chain.
	Scope   *handlers.RequestScope
	Request *request.RequestInfo
	Creator user.Info
}

// Release frees what the hold has taken.
func (h *Hold) Release() {
	h.Waiter.Release()
	h.Place.Release()
}

type key struct{}

// With returns a context that carries t.
func With(ctx context.Context, t *Ticket) context.Context { return context.WithValue(ctx, key{}, t) }

// From returns the request's ticket. It is nil where the server's own code calls a store.
func From(ctx context.Context) *Ticket {
	t, _ := ctx.Value(key{}).(*Ticket)
	return t
}

// Is reports whether t exists and has the role.
func (t *Ticket) Is(role Role) bool { return t != nil && t.Role == role }

// Verdict returns the request's verdict on a resource, or nil.
func (t *Ticket) Verdict(resource schema.GroupResource) *Verdict {
	if v := t.LastVerdict(); v != nil && v.Resource == resource {
		return v
	}
	return nil
}

// LastVerdict returns the request's verdict, or nil.
func (t *Ticket) LastVerdict() *Verdict {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.verdict
}

// SetVerdict replaces the verdict of an earlier attempt at the same write.
func (t *Ticket) SetVerdict(v *Verdict) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.verdict = v
}

// SetHold replaces the hold of an earlier attempt, and releases that. If the request has been answered already, it releases h too.
func (t *Ticket) SetHold(h *Hold) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hold != nil {
		t.hold.Release()
	}
	if t.hold = h; t.closed && h != nil {
		h.Release()
		t.hold = nil
	}
}

// SetWaiter gives the hold a waiter in place of an earlier attempt's. If the request has been answered already, it releases w and returns false.
func (t *Ticket) SetWaiter(w *tracker.Waiter) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hold == nil {
		w.Release()
		return false
	}
	t.hold.Waiter.Release()
	t.hold.Waiter = w
	return true
}

// Holds reports whether the request is a create that waits, given the code with which its handler answers.
func (t *Ticket) Holds(code int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hold != nil && t.hold.Waiter != nil && (code == http.StatusCreated || t.hold.Joined && code == http.StatusAccepted)
}

// Close ends the handler's part in the request, and hands over the hold if there is one.
func (t *Ticket) Close() *Hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.hold
	t.closed, t.hold, t.verdict = true, nil, nil
	return h
}
