package inflight

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
)

// An Attempt is what storage and admission tell each other during one try at a write to a live object.
type Attempt struct {
	// MayStage is set if it is yet to be decided whether the write takes effect. A create with quick initializers has that too.
	MayStage bool
	// Since is the resourceVersion after which only the object's marks have changed.
	Since string
	// Stage returns an error if the object is to be staged or refused. It is for a store that must know before it ends its work.
	Stage func(runtime.Object) error
	// Unhide, if set, gives the stored object back the managed fields that storage has kept from the field manager.
	Unhide func()
	// StagedBefore, which is set if a change is staged, returns its object if this very request made it, and otherwise nil.
	StagedBefore func() runtime.Object
	// Quota is the call that admission has put off because of MayStage.
	Quota func(dryRun bool) error
}

// Charge makes the call of quota, if it was put off.
func (a Attempt) Charge(dryRun bool) error {
	if a.Quota == nil {
		return nil
	}
	return a.Quota(dryRun)
}

// Attempt returns the request's current one.
func (r *Request) Attempt() Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attempt
}

// SetAttempt replaces it.
func (r *Request) SetAttempt(a Attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempt = a
}

// Objects returns what converts the request's objects, or nil if admission has not seen it.
func (r *Request) Objects() admission.ObjectInterfaces {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.objects
}

// SetObjects keeps that for storage.
func (r *Request) SetObjects(o admission.ObjectInterfaces) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.objects = o
}

// QuickEnds returns when the request stops waiting for quick steps, which is so long after the first call.
func (r *Request) QuickEnds(after time.Duration) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.quickEnds.IsZero() {
		r.quickEnds = time.Now().Add(after)
	}
	return r.quickEnds
}

// EndQuickAt gives a request that is a part of another that one's time.
func (r *Request) EndQuickAt(end time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.quickEnds = end
}
