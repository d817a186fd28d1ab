package push

import (
	"context"
	"errors"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/stack"
)

// QuickTime is how long a write waits for quick steps before it is stored, and how long a finished webhook waits for later ones to share its write.
const QuickTime = 250 * time.Millisecond

// errNoAnswer is left if a function ends its goroutine.
var errNoAnswer = errors.New("it did not return")

// An early call is one that began before its turn was stored. If it outlasts QuickTime, the turn takes it over.
type early struct {
	done     chan struct{}
	response *admissionv1.AdmissionResponse
	err      error
	cancel   context.CancelFunc
	// stored is set, under the pusher's lock, once its turn is.
	stored bool
}

// begin returns nil if the step has as many calls as it may.
func (p *Pusher) begin(s initialization.Step, answer Func, request *admissionv1.AdmissionRequest) *early {
	p.mu.Lock()
	slots := p.slotsOf(s)
	p.mu.Unlock()
	if !slots.TryAcquire(1) {
		return nil
	}
	ctx, cancel := context.WithTimeout(p.ctx, time.Duration(s.TimeoutSeconds)*time.Second)
	call := &early{done: make(chan struct{}), cancel: cancel, err: errNoAnswer}
	go func() {
		defer close(call.done)
		defer slots.Release(1)
		defer cancel()
		stack.Reserve()
		call.response, call.err = answer(ctx, request)
	}()
	return call
}

// within reports whether the call has returned by the time that ctx ends.
func (e *early) within(ctx context.Context) bool {
	select {
	case <-e.done:
		return true
	case <-ctx.Done():
	}
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// keep leaves a call for the turn with the uid. If that does not take it over in time, the call is ended.
func (p *Pusher) keep(uid types.UID, call *early) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.early[uid] = call
	p.reviews.Tracker.Clock.AfterFunc(rules.LeaseTime, func() { p.abandon(uid) })
}

// endWith ends the call that is left for a turn when a request's context ends, unless the request has stored that turn.
func (p *Pusher) endWith(request context.Context, uid types.UID) {
	context.AfterFunc(request, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if call := p.early[uid]; call != nil && !call.stored {
			call.cancel()
			delete(p.early, uid)
		}
	})
}

// Stored hears of each object that a request has written with its marks, before that request ends.
func (p *Pusher) Stored(obj metav1.Object) {
	p.mu.Lock()
	idle := len(p.early) == 0
	p.mu.Unlock()
	if idle {
		return
	}
	turns := rules.Read(obj).Turns()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, turn := range turns {
		if call := p.early[turn.UID]; call != nil {
			call.stored = true
		}
	}
}

// adopt returns the call that was left for a turn, or nil.
func (p *Pusher) adopt(uid types.UID) *early {
	p.mu.Lock()
	defer p.mu.Unlock()
	call := p.early[uid]
	delete(p.early, uid)
	return call
}

// abandon ends the call that was left for a turn, if there is one.
func (p *Pusher) abandon(uid types.UID) {
	if call := p.adopt(uid); call != nil {
		call.cancel()
	}
}

// quickly returns a context that ends when the request has used up its time for quick steps.
func quickly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithDeadline(ctx, inflight.From(ctx).QuickEnds(QuickTime))
}
