// Package reaper sees to it that nothing stays hidden: it enforces deadlines and removes failed objects.
// Every replica runs one. They need no leader, since each write is a compare-and-swap.
package reaper

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

const choreTimeout = time.Minute

// Reaper does the chores of a tracker's objects.
type Reaper struct {
	tracker   *tracker.Tracker
	client    metadata.Interface
	discovery rest.Interface
	// skips has lanes of its own. A skip can wait on a webhook, which must not hold up an expiry.
	skips workqueue.TypedInterface[tracker.Ref]
}

// New returns a reaper whose requests, made with chores, skip admission.
func New(t *tracker.Tracker, chores *rest.Config) (*Reaper, error) {
	client, err := metadata.NewForConfig(chores)
	if err != nil {
		return nil, err
	}
	groups, err := discovery.NewDiscoveryClientForConfig(chores)
	if err != nil {
		return nil, err
	}
	return &Reaper{tracker: t, client: client, discovery: groups.RESTClient(), skips: workqueue.NewTyped[tracker.Ref]()}, nil
}

// Run works until ctx ends.
func (r *Reaper) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { r.work(ctx, r.tracker.Due, false) })
	group.Go(func() { r.work(ctx, r.skips, true) })
	<-ctx.Done()
	r.tracker.Due.ShutDown()
	r.skips.ShutDown()
	group.Wait()
}

func (r *Reaper) work(ctx context.Context, queue workqueue.TypedInterface[tracker.Ref], skips bool) {
	lanes := newLanes()
	defer lanes.workers.Wait()
	for ctx.Err() == nil {
		ref, stop := queue.Get()
		if stop {
			return
		}
		lanes.add(ctx, r.tracker.TenantOf(ref), func() {
			defer queue.Done(ref)
			if err := r.tend(ctx, ref, skips); err != nil && ctx.Err() == nil {
				if !apierrors.IsConflict(err) {
					klog.FromContext(ctx).Error(nil, "Cannot tend a pending object yet",
						"resource", ref.Resource, "key", plaintext.Line(ref.Key), "reason", plaintext.Line(err.Error()))
				}
				r.tracker.Retry(ref)
			}
		})
	}
}

// tend does one chore. What that writes comes back through the watch, which queues the next one.
func (r *Reaper) tend(ctx context.Context, ref tracker.Ref, skips bool) error {
	backend := r.tracker.Backend(ref.Resource)
	if backend == nil {
		return nil // The list that opens the next backend finds the object again.
	}
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()

	decision, object, err := r.tracker.Decide(ctx, backend, ref, rules.Tick{})
	switch tooLarge := errors.Is(err, rpctypes.ErrRequestTooLarge); {
	case tooLarge && decision.After().State != nil: // It is pending, and was stored without room for a result.
		decision, err = rules.Delete{Next: decision.After()}, nil
	case tooLarge:
		decision, object, err = r.tracker.Decide(ctx, backend, ref, rules.NoRoom{})
	}
	if err != nil {
		return err
	}
	obj, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	switch d := decision.(type) {
	case rules.Delete:
		return r.delete(ctx, backend, ref, obj, d.State)
	case rules.Skip:
		if skips {
			return r.skip(ctx, backend, ref, obj, d.State)
		}
		r.skips.Add(ref)
	case rules.Leave:
		if due, ever := rules.Read(obj).Due(); ever {
			r.tracker.Postpone(ref, obj.GetResourceVersion(), due)
		}
	}
	return nil
}
