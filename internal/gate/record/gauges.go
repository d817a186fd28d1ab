package record

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-base/metrics"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

var (
	pendingDesc = metrics.NewDesc("vestibule_pending_objects",
		"Pending objects, by the initializer whose turn it is. Every replica reports them all.",
		[]string{"resource", "initializer"}, nil, metrics.ALPHA, "")
	oldestDesc = metrics.NewDesc("vestibule_oldest_pending_age_seconds",
		"Time since the oldest pending object was created.",
		[]string{"resource", "initializer"}, nil, metrics.ALPHA, "")
	stagedDesc = metrics.NewDesc("vestibule_staged_changes",
		"Changes that wait for checks, or to be sent again. Every replica reports them all.",
		[]string{"resource"}, nil, metrics.ALPHA, "")
	openDesc = metrics.NewDesc("vestibule_open_checks",
		"Creates and changes that wait for a check. Every replica reports them all.",
		[]string{"resource", "check"}, nil, metrics.ALPHA, "")
	oldestOpenDesc = metrics.NewDesc("vestibule_oldest_open_check_age_seconds",
		"Time since the oldest create or change that waits for a check was sent.",
		[]string{"resource", "check"}, nil, metrics.ALPHA, "")
	heldDesc = metrics.NewDesc("vestibule_held_creates",
		"Creates and updates that this replica holds.", nil, nil, metrics.ALPHA, "")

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
	ch <- stagedDesc
	ch <- openDesc
	ch <- oldestOpenDesc
	ch <- heldDesc
}

func (c *collector) CollectWithStability(ch chan<- metrics.Metric) {
	type series struct{ resource, step string }
	type tally struct {
		count  int
		oldest time.Duration
	}
	now, held := time.Now(), 0
	pending, open, staged := map[series]tally{}, map[series]tally{}, map[string]int{}
	names := map[schema.GroupResource]string{}
	c.mu.Lock()
	for t := range c.trackers {
		held += t.Held()
		t.Visit(func(w tracker.Waiting) {
			if names[w.Resource] == "" {
				names[w.Resource] = resources.word(w.Resource.String())
			}
			add := func(tallies map[series]tally, step string) {
				s := series{names[w.Resource], initializers.word(step)}
				tallies[s] = tally{tallies[s].count + 1, max(tallies[s].oldest, now.Sub(w.Since))}
			}
			if w.Pending {
				add(pending, cmp.Or(w.Head, "unreadable"))
			} else {
				staged[names[w.Resource]]++
			}
			for label := range strings.FieldsSeq(w.Labels) {
				if check, ok := strings.CutPrefix(label, initialization.CheckLabelPrefix); ok {
					add(open, check)
				}
			}
		})
	}
	c.mu.Unlock()

	ch <- metrics.NewLazyConstMetric(heldDesc, metrics.GaugeValue, float64(held))
	for resource, count := range staged {
		ch <- metrics.NewLazyConstMetric(stagedDesc, metrics.GaugeValue, float64(count), resource)
	}
	report := func(tallies map[series]tally, count, oldest *metrics.Desc) {
		for s, t := range tallies {
			ch <- metrics.NewLazyConstMetric(count, metrics.GaugeValue, float64(t.count), s.resource, s.step)
			ch <- metrics.NewLazyConstMetric(oldest, metrics.GaugeValue, t.oldest.Seconds(), s.resource, s.step)
		}
	}
	report(pending, pendingDesc, oldestDesc)
	report(open, openDesc, oldestOpenDesc)
}
