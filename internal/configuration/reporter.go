package configuration

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

const (
	// reportDelay gathers a burst of changes into one write.
	reportDelay = 500 * time.Millisecond
	// maxReportDelay is how seldom a host is asked that refuses the writes.
	maxReportDelay = 30 * time.Second
	// quietTime keeps problems out of the log while a new server opens its custom resources, and initializers reconnect.
	quietTime = 15 * time.Second
)

// reporter makes problems known: in the status of API objects, and for the rest in the log and a metric.
// Nothing else depends on it, so a host that refuses its writes loses only the status.
type reporter struct {
	store     *Store
	seen      *observer
	quietTime time.Duration

	// Only run's goroutine uses these.
	reported map[digest][]v1alpha1.StepStatus
	logged   sets.Set[string]
}

func newReporter(store *Store, seen *observer) *reporter {
	return &reporter{store: store, seen: seen, quietTime: quietTime}
}

func (r *reporter) run(ctx context.Context) {
	started := time.Now()
	defer time.AfterFunc(r.quietTime, r.seen.notify).Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(reportDelay<<min(failures, 10), maxReportDelay)):
		}
		current, view := r.store.current.Load(), r.store.view(r.seen)
		r.reportLocal(ctx, view, time.Since(started) >= r.quietTime)
		if err := r.writeStatuses(ctx, current, view); err != nil {
			if failures++; failures == 2 { // The first may be for an object that was just deleted.
				klog.FromContext(ctx).Error(err, "Cannot write the status of InitializerConfigurations, which apply all the same; "+
					"install the current CustomResourceDefinition, and let this server patch initializerconfigurations/status")
			}
			continue
		}
		failures = 0
		select {
		case <-ctx.Done():
		case <-current.replaced:
		case <-r.seen.changed:
		}
	}
}

// writeStatuses returns the last failure, if there was one.
func (r *reporter) writeStatuses(ctx context.Context, current *snapshot, view view) (failure error) {
	if current.err != nil {
		return nil
	}
	reported := make(map[digest][]v1alpha1.StepStatus, len(current.stored))
	for _, c := range current.stored {
		status, own, changed := view.nextStatus(c, r.reported[c.digest])
		if changed {
			if err := r.store.api.host.patchStatus(ctx, c.object, status); err != nil {
				own = r.reported[c.digest]
				if !apierrors.IsConflict(err) { // The watch brings the newer object.
					failure = err
				}
			}
		}
		reported[c.digest] = own
	}
	r.reported = reported
	return failure
}

// reportLocal covers the initializers that are compiled in or in files. It logs a problem once for as long as it lasts.
func (r *reporter) reportLocal(ctx context.Context, view view, log bool) {
	logged := sets.New[string]()
	for source, entries := range r.store.local() {
		counts := map[string]float64{v1alpha1.ReasonResourceNotFound: 0, v1alpha1.ReasonFieldNotFound: 0, v1alpha1.ReasonFieldCannotWait: 0, v1alpha1.ReasonNeverWatched: 0}
		for _, e := range entries {
			for _, p := range view.problemsOf(e, view.statusOf(e)) {
				counts[p.reason]++
				if key := e.origin + p.message; log {
					if logged.Insert(key); !r.logged.Has(key) {
						klog.FromContext(ctx).Error(nil, "The initializer configuration has a problem", "origin", e.origin, "file", e.file, "reason", p.reason, "problem", p.message)
					}
				}
			}
		}
		for reason, count := range counts {
			problemCount.WithLabelValues(source, reason).Set(count)
		}
	}
	r.logged = logged
}
