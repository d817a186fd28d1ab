// Package push calls the answerers that do not call the server: webhooks, and checks that are compiled in.
// Every replica runs a pusher. A lease in the step lets one of them call, and another take over if that one dies.
package push

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/gate/review"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/selfcall"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// maxCalls is how many calls one replica makes at once for one step.
const maxCalls = 256

// releaseTime is how long a server that stops may take to give up its leases.
const releaseTime = 2 * time.Second

// A Func answers one review. An error is shown as the step's message, and the call is made again.
type Func func(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error)

// CompiledIn is a check of the server's own, or an initializer that may be quick. It gets objects in its resource's version.
// An initializer answers with no patch, and replaces its request's object instead.
type CompiledIn struct {
	IsCheck  bool
	Name     string
	Resource schema.GroupVersionResource
	Answer   Func
}

// A Pusher belongs to one replica.
type Pusher struct {
	// Replica is its name in a lease.
	Replica string

	reviews       *review.Service
	configuration *configuration.Store
	compiledIn    []CompiledIn
	clients       webhook.ClientManager

	// ctx ends when the server stops. started is closed when it can serve the pusher's requests.
	ctx     context.Context //nolint:containedctx // calls begin in a watch that is older than Run
	stop    context.CancelFunc
	started chan struct{}
	// stopping is the Done of Run's context.
	stopping <-chan struct{}
	released chan struct{}

	mu    sync.Mutex
	calls map[tracker.Ref]map[types.UID]*caller
	slots map[step]*semaphore.Weighted
	early map[types.UID]*early
}

// A caller is the goroutine that sees to one turn.
type caller struct {
	turn   rules.Turn
	cancel context.CancelFunc
	// free tells it that the turn has been seen without a lease.
	free chan struct{}
	// leased is set once this replica has had the turn's lease.
	leased atomic.Bool
}

type step struct {
	name, webhook string
}

// New returns a pusher that makes no call before [Pusher.Run].
func New(reviews *review.Service, store *configuration.Store, compiledIn []CompiledIn) (*Pusher, error) {
	p := &Pusher{
		reviews: reviews, configuration: store, compiledIn: compiledIn, Replica: rand.Text()[:12], started: make(chan struct{}), released: make(chan struct{}),
		calls: map[tracker.Ref]map[types.UID]*caller{}, slots: map[step]*semaphore.Weighted{}, early: map[types.UID]*early{},
	}
	var err error
	if p.clients, err = newClients(); err != nil {
		return nil, err
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	return p, nil
}

// Run lets calls be made until ctx ends. It then gives up its leases, so that another replica takes over at once.
func (p *Pusher) Run(ctx context.Context) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopping = ctx.Done()
	close(p.started)
	context.AfterFunc(ctx, p.release)
}

func (p *Pusher) release() {
	defer close(p.released)
	ctx, cancel := context.WithTimeout(context.Background(), releaseTime)
	defer cancel()
	var writes sync.WaitGroup
	p.mu.Lock()
	p.stop()
	for ref, callers := range p.calls {
		for _, c := range callers {
			if !c.leased.Load() {
				continue
			}
			writes.Go(func() {
				if b := p.reviews.Tracker.Backend(ref.Resource); b != nil {
					_, _, _ = p.reviews.Tracker.Decide(ctx, b, ref, rules.Claim{Turn: c.turn, Replica: p.Replica, Ends: true}) // If this fails, the lease runs out.
				}
			})
		}
	}
	p.mu.Unlock()
	writes.Wait()
}

// AwaitRelease keeps storage open until the leases are given up. It returns at once unless the server is stopping.
func (p *Pusher) AwaitRelease() {
	p.mu.Lock()
	stopping := p.stopping
	p.mu.Unlock()
	select {
	case <-stopping:
		<-p.released
	default:
	}
}

// Observe starts the calls that an object's turns need, and ends any others that are being made for it. It does not block.
func (p *Pusher) Observe(ref tracker.Ref, turns []rules.Turn) {
	turns = slices.DeleteFunc(turns, func(turn rules.Turn) bool { return !turn.Pushed() })
	p.mu.Lock()
	defer p.mu.Unlock()
	for uid, c := range p.calls[ref] {
		if !slices.ContainsFunc(turns, func(turn rules.Turn) bool { return turn.UID == uid }) {
			c.cancel()
		}
	}
	for _, turn := range turns {
		if c := p.calls[ref][turn.UID]; c != nil {
			if turn.Caller == nil && len(c.free) == 0 {
				c.free <- struct{}{}
			}
			continue
		}
		if p.calls[ref] == nil {
			p.calls[ref] = map[types.UID]*caller{}
		}
		ctx, cancel := context.WithDeadline(p.ctx, turn.Deadline)
		c := &caller{turn: turn, cancel: cancel, free: make(chan struct{}, 1)}
		c.leased.Store(turn.Caller != nil && turn.Caller.Replica == p.Replica)
		p.calls[ref][turn.UID] = c
		go p.persist(ctx, ref, c, p.slotsOf(turn.Step))
	}
}

// slotsOf needs the lock.
func (p *Pusher) slotsOf(s initialization.Step) *semaphore.Weighted {
	key := step{s.Name, s.Webhook}
	if p.slots[key] == nil {
		p.slots[key] = semaphore.NewWeighted(maxCalls)
	}
	return p.slots[key]
}

// persist calls until the turn is over.
func (p *Pusher) persist(ctx context.Context, ref tracker.Ref, c *caller, slots *semaphore.Weighted) {
	turn := c.turn
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		c.cancel()
		if delete(p.calls[ref], turn.UID); len(p.calls[ref]) == 0 {
			delete(p.calls, ref)
		}
	}()
	select {
	case <-ctx.Done():
	case <-p.started:
	}
	backoff := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: 15 * time.Second}.DelayFunc()
	for slots.Acquire(ctx, 1) == nil {
		taken, err := p.try(ctx, ref, c)
		slots.Release(1)
		pause, free := taken.Sub(p.reviews.Tracker.Clock.Now()), c.free
		switch {
		case errors.Is(err, rules.ErrStale) || err == nil && taken.IsZero():
			return
		case err != nil && ctx.Err() == nil:
			klog.FromContext(ctx).V(2).Info("A step has no answer yet", "step", turn.Name, "resource", ref.Resource, "key", plaintext.Line(ref.Key), "reason", plaintext.Line(err.Error()))
			pause, free = backoff(), nil
		}
		select {
		case <-ctx.Done():
		case <-free:
		case <-p.reviews.Tracker.Clock.After(pause):
		}
	}
}

// try makes one call, and stores its answer. If another replica is making it, try returns when that one's lease ends.
func (p *Pusher) try(ctx context.Context, ref tracker.Ref, c *caller) (taken time.Time, err error) {
	turn := c.turn
	defer func() {
		if cause := recover(); cause != nil { // A compiled-in check's panic must not end the process.
			err = fmt.Errorf("it panicked: %v", cause)
			utilruntime.HandleErrorWithContext(ctx, nil, "A step panicked", "step", turn.Name, "panic", plaintext.Line(fmt.Sprint(cause)))
			_, _ = p.claim(ctx, ref, turn, err.Error())
		}
	}()
	answer, version, err := p.answerer(ref.Resource, turn)
	if err != nil { // Another replica may have it, so this one takes no lease.
		_, _ = p.claim(ctx, ref, turn, err.Error())
		return taken, err
	}
	subject, err := p.claim(ctx, ref, turn, "")
	if err != nil {
		return taken, err
	}
	if turn, err = subject.Stored.Turn(turn.Name); err != nil {
		return taken, rules.ErrStale
	}
	if turn.Caller.Replica != p.Replica {
		return turn.Caller.Until, nil
	}
	c.leased.Store(true)

	calling, cancel := context.WithCancel(ctx)
	defer cancel()
	go p.renew(calling, cancel, ref, turn)
	err = p.call(calling, subject, turn, answer, cmp.Or(version, subject.Version()))
	if err != nil && calling.Err() == nil {
		_, _ = p.claim(ctx, ref, turn, err.Error()) // The next try finds out if the turn is over.
	}
	return taken, err
}

// call gets a turn's answer, from the call that was left for it if there is one, and stores that.
func (p *Pusher) call(ctx context.Context, subject *review.Subject, turn rules.Turn, answer Func, version string) error {
	sent, err := p.reviews.Request(subject, turn, version)
	if err != nil {
		return err
	}
	a := review.Answer{Writer: rules.Writer{User: selfcall.Self, Role: rules.CompiledIn}, Version: version}
	if call := p.adopt(turn.UID); call == nil {
		a.AdmissionResponse, err = answer(ctx, sent.Request)
	} else if call.within(ctx) {
		a.AdmissionResponse, err = call.response, call.err
	} else {
		call.cancel()
		err = ctx.Err()
	}
	if err != nil {
		return err
	}
	var later Run
	if !turn.IsCheck {
		later = p.following(ctx, subject.Stored.State, *sent.Request, a.AdmissionResponse)
	}

	// The answer's own write ends ctx, and must not be cut short by that.
	storing, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	a.Later = later.Passed
	if err = p.reviews.Answer(storing, subject, turn, a); err != nil {
		p.abandon(later.Kept)
	}
	if err != nil && len(a.Later) > 0 { // Alone, so that the object stops at the step that is to blame.
		a.Later = nil
		err = p.reviews.Answer(storing, subject, turn, a)
	}
	if err != nil && !errors.Is(err, rules.ErrStale) {
		err = fmt.Errorf("its answer is refused: %w", err)
	}
	return err
}

// renew keeps the lease while a call lasts, and ends the call if its turn is over.
func (p *Pusher) renew(ctx context.Context, endCall context.CancelFunc, ref tracker.Ref, turn rules.Turn) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.reviews.Tracker.Clock.After(rules.LeaseTime / 4):
		}
		if _, err := p.claim(ctx, ref, turn, ""); errors.Is(err, rules.ErrStale) {
			endCall()
		}
	}
}

func (p *Pusher) claim(ctx context.Context, ref tracker.Ref, turn rules.Turn, trouble string) (*review.Subject, error) {
	b := p.reviews.Tracker.Backend(ref.Resource)
	if b == nil {
		return nil, fmt.Errorf("the storage of %s is closed", ref.Resource)
	}
	_, object, err := p.reviews.Tracker.Decide(ctx, b, ref, rules.Claim{Turn: turn, Replica: p.Replica, Trouble: trouble})
	if err != nil {
		return nil, err
	}
	obj, err := meta.Accessor(object)
	if err != nil || obj.GetUID() != ref.UID {
		return nil, rules.ErrStale
	}
	return &review.Subject{Ref: ref, Backend: b, Object: object, Meta: obj, Stored: rules.Read(obj)}, nil
}

// answerer returns what to call for a turn, and the version in which it wants objects, or "" for the request's.
func (p *Pusher) answerer(resource schema.GroupResource, turn rules.Turn) (Func, string, error) {
	if turn.Webhook != "" {
		config, version := p.configuration.Webhook(resource, turn.Step, turn.IsCheck)
		if config == nil {
			return nil, "", errors.New("its webhook is not configured")
		}
		return p.webhook(turn.Name, config), version, nil
	}
	for _, own := range p.compiledIn {
		if own.Name == turn.Name && own.IsCheck == turn.IsCheck && own.Resource.GroupResource() == resource {
			return own.Answer, own.Resource.Version, nil
		}
	}
	return nil, "", errors.New("it has no webhook or subjects, and is not compiled into the server")
}
