package record

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-base/metrics"

	"github.com/vestibule/vestibule/internal/gate/tracker"
)

var (
	pendingDesc = metrics.NewDesc("vestibule_pending_objects",
		"Pending objects, by the initializer whose turn it is. Every replica reports them all.",
		[]string{"resource", "initializer"}, nil, metrics.ALPHA, "")
	oldestDesc = metrics.NewDesc("vestibule_oldest_pending_age_seconds",
		"Time since the oldest pending object was created.",
		[]string{"resource", "initializer"}, nil, metrics.ALPHA, "")
	heldDesc = metrics.NewDesc("vestibule_held_creates",
		"Creates that this replica holds.", nil, nil, metrics.ALPHA, "")

	gauges = &collector{trackers: map[*tracker.Tracker]bool{}}
)

// Report adds a tracker's objects to the gauges until ctx ends.
func Report(ctx context.Context, t *tracker.Tracker) {
	gauges.mu.Lock()
	defer gauges.mu.Unlock()
	gauges.trackers[t] = true
	context.AfterFunc(ctx, func() {
		gauges.mu.Lock()
		defer gauges.mu.Unlock()
		delete(gauges.trackers, t)
	})
}

// collector counts at each scrape, so that a write pays nothing for the gauges.
type collector struct {
	metrics.BaseStableCollector

	mu       sync.Mutex
	trackers map[*tracker.Tracker]bool
}

func (c *collector) DescribeWithStability(ch chan<- *metrics.Desc) {
	ch <- pendingDesc
	ch <- oldestDesc
	ch <- heldDesc
}

func (c *collector) CollectWithStability(ch chan<- metrics.Metric) {
	type series struct{ resource, initializer string }
	type tally struct {
		count  int
		oldest time.Duration
	}
	now, held, tallies := time.Now(), 0, map[series]tally{}
	names := map[schema.GroupResource]string{}
	c.mu.Lock()
	for t := range c.trackers {
		held += t.Held()
		t.Visit(func(resource schema.GroupResource, initializer string, created time.Time) {
			if names[resource] == "" {
				names[resource] = resources.word(resource.String())
			}
			s := series{names[resource], initializers.word(cmp.Or(initializer, "unreadable"))}
			tallies[s] = tally{tallies[s].count + 1, max(tallies[s].oldest, now.Sub(created))}
		})
	}
	c.mu.Unlock()

	ch <- metrics.NewLazyConstMetric(heldDesc, metrics.GaugeValue, float64(held))
	for s, t := range tallies {
		ch <- metrics.NewLazyConstMetric(pendingDesc, metrics.GaugeValue, float64(t.count), s.resource, s.initializer)
		ch <- metrics.NewLazyConstMetric(oldestDesc, metrics.GaugeValue, t.oldest.Seconds(), s.resource, s.initializer)
	}
}
