// Package inflight is what the gate knows of one request, on its way from the handler chain through admission to storage.
package inflight

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// A Request belongs to one request.
type Request struct {
	Role rules.Role
	// OptedIn is set by ?includeUninitialized=true.
	OptedIn bool
	// Own is set in kube-apiserver for the server's requests of itself, without which it could not start. Nothing gates them.
	// MetadataOnly is set there for a read that takes no more than that.
	Own, MetadataOnly bool
	// Apply is set for a server-side apply.
	Apply bool
	// WaitEnds is when a write stops being held.
	WaitEnds time.Time
	// Generated is set for a create whose name the server makes.
	Generated bool
	// Replays is the ID of the change for which an update was held, if it is being run again.
	Replays string
	// Body has taken in the method, path and body of a client's write.
	Body hash.Hash
	// Answer, if set, is what storage returns to a GET, and Read the object into which it copied that.
	Answer *tracker.Outcome
	Read   runtime.Object

	// A handler that has timed out goes on in the background, so the rest needs a lock.
	mu        sync.Mutex
	closed    bool
	write     *Write
	hold      *Hold
	attempt   Attempt
	quickEnds time.Time
	objects   admission.ObjectInterfaces
}

type key struct{}

// With returns a context that carries r.
func With(ctx context.Context, r *Request) context.Context { return context.WithValue(ctx, key{}, r) }

// From returns the context's request. Where the server's own code calls a store there is none, and the result keeps nothing.
func From(ctx context.Context) *Request {
	if r, ok := ctx.Value(key{}).(*Request); ok {
		return r
	}
	return &Request{closed: true}
}

// Closed reports whether the request has left the handler chain, or never passed the gate's part of it.
func (r *Request) Closed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed
}

// Digest identifies a write and its sender, so that a retry can be told from another request.
// It is empty for the server's own requests.
func (r *Request) Digest(sender user.Info) string {
	if r.Body == nil || sender == nil {
		return ""
	}
	sum := sha256.Sum256(append(r.Body.Sum(nil), sender.GetName()...))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}
