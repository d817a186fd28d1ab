// Package ticket carries what the gate knows about one request between the handler chain, admission and storage.
package ticket

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/user"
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

	// A handler that has timed out goes on in the background, so the rest needs a lock.
	mu      sync.Mutex
	closed  bool
	verdict *Verdict
	hold    *Hold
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
	// Generated is set in a create whose name the server makes.
	Generated bool
	// Bypassed is set in a create that was allowed to have no steps.
	Bypassed bool
	// Warnings are from the reveal check.
	Warnings []string
	// Denial is why the reveal check refused the finished object.
	Denial *metav1.Status
}

// Reveals reports whether the write ends the object's initialization.
func (v *Verdict) Reveals() bool { return v.From.HasLabel && !v.To.HasLabel }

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
	Waiter    *tracker.Waiter
	Generated bool
	Request   *request.RequestInfo
	Creator   user.Info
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

// SetHold replaces the hold of an earlier attempt, and releases that. If the request
// has been answered already, it releases h too and returns false.
func (t *Ticket) SetHold(h *Hold) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hold != nil {
		t.hold.Waiter.Release()
	}
	if t.hold = h; t.closed && h != nil {
		h.Waiter.Release()
		t.hold = nil
	}
	return !t.closed
}

// Holds reports whether the request is a create that waits.
func (t *Ticket) Holds() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hold != nil
}

// Close ends the handler's part in the request, and hands over the hold if there is one.
func (t *Ticket) Close() *Hold {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.hold
	t.closed, t.hold, t.verdict = true, nil, nil
	return h
}
