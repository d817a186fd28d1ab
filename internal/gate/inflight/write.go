package inflight

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/outage"
)

// ErrFails ends the store's work on a write that fails its object, before any validation. Storage then carries out the decision alone.
var ErrFails = errors.New("the write fails the object")

// A Write is a decision, and the very form of the object for which admission got it.
type Write struct {
	Resource schema.GroupResource
	// UID is empty in a create until validation has seen it.
	UID      types.UID
	Stored   rules.Object
	Decision rules.Decision
	// Old is the stored object, if the store has been given another.
	Old runtime.Object
	// Quick, if set, takes a new object through its quick initializers just before it is stored. It edits the object, and
	// replaces Decision; First is then the earlier one, and Stored the form that the object never had in storage.
	Quick func(context.Context, runtime.Object) error
	First rules.Decision
	// Unchecked is set if only checks hold a create. It is the decision that there would have been.
	Unchecked rules.Decision

	// Warnings and Denial are what admission said of the finished object, if the decision is to reveal it.
	Warnings []string
	Denial   *rules.Denied
}

// Is reports whether there is a write, and its decision is a D.
func Is[D rules.Decision](w *Write) bool {
	if w == nil {
		return false
	}
	_, is := w.Decision.(D)
	return is
}

// Deny notes that the finished object is refused, unless err is an outage, and returns the error for the writer.
// Storage fails the object when that error has ended the write, so a dry run fails nothing.
func (w *Write) Deny(err error) error {
	status, refused := outage.Refusal(err)
	if !refused {
		return err
	}
	w.Denial = &rules.Denied{Token: w.Stored.State.Token, Status: status}
	failed, err := rules.Decide(w.Stored, w.Denial, time.Time{})
	if err != nil {
		return err
	}
	result := failed.After().State.Result
	if status.Details != nil {
		result.Details.Group, result.Details.Name = status.Details.Group, status.Details.Name
	}
	return &apierrors.StatusError{ErrStatus: *result}
}

// Write returns the request's write to a resource, or nil.
func (r *Request) Write(resource schema.GroupResource) *Write {
	if w := r.LastWrite(); w != nil && w.Resource == resource {
		return w
	}
	return nil
}

// LastWrite returns the request's write, or nil.
func (r *Request) LastWrite() *Write {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.write
}

// SetWrite replaces the write of an earlier attempt.
func (r *Request) SetWrite(w *Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write = w
}
