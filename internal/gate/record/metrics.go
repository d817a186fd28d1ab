// Package record puts what becomes of pending objects and staged changes in the metrics, the audit log and Events.
package record

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// An Outcome is how an initialization, or one step of it, ended.
type Outcome string

// The values of the label "outcome".
const (
	Revealed  Outcome = "revealed"
	Bypassed  Outcome = "bypassed"
	Rejected  Outcome = "rejected"
	Denied    Outcome = "denied"
	TimedOut  Outcome = "timed_out"
	Withdrawn Outcome = "withdrawn"
	Deleted   Outcome = "deleted"
	finished  Outcome = "finished"
	skipped   Outcome = "skipped"
)

var (
	stepBuckets = []float64{0.01, 0.05, 0.25, 1, 5, 30, 120, 600, 3600, 86400}

	outcomes = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "vestibule_initializations_total",
		Help:           "Initializations that this replica ended, by outcome.",
		StabilityLevel: metrics.ALPHA,
	}, []string{"resource", "outcome"})
	steps = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:           "vestibule_step_duration_seconds",
		Help:           "Time from the start of an initializer's turn to its end, for the turns that this replica ended.",
		Buckets:        stepBuckets,
		StabilityLevel: metrics.ALPHA,
	}, []string{"resource", "initializer", "outcome"})
	checks = metrics.NewHistogramVec(&metrics.HistogramOpts{
		Name:           "vestibule_check_duration_seconds",
		Help:           "Time from the opening of a check to its verdict, for the checks that this replica ended.",
		Buckets:        stepBuckets,
		StabilityLevel: metrics.ALPHA,
	}, []string{"resource", "check", "verdict"})
	changes = metrics.NewCounterVec(&metrics.CounterOpts{
		Name:           "vestibule_changes_total",
		Help:           "What this replica did with staged changes, by event (Staged, Applied, Superseded, Withdrawn, Expired).",
		StabilityLevel: metrics.ALPHA,
	}, []string{"resource", "event"})
	refusedHolds = metrics.NewCounter(&metrics.CounterOpts{
		Name:           "vestibule_held_creates_refused_total",
		Help:           "Creates refused with 429, and staged updates answered at once, because too many were held or the server was shutting down.",
		StabilityLevel: metrics.ALPHA,
	})

	resources, initializers = &vocabulary{limit: 200}, &vocabulary{limit: 100}

	// Register puts the metrics in the server's registry.
	Register = sync.OnceFunc(func() {
		legacyregistry.MustRegister(outcomes, steps, checks, changes, refusedHolds)
		legacyregistry.CustomMustRegister(gauges)
	})
)

// Ended counts an initialization that is over.
func Ended(resource schema.GroupResource, outcome Outcome) {
	outcomes.WithLabelValues(resources.word(resource.String()), string(outcome)).Inc()
}

// HoldRefused counts a create that could not be held.
func HoldRefused() { refusedHolds.Inc() }

// Removed counts a pending object that was deleted after its head had run for the given seconds.
func Removed(resource schema.GroupResource, state *initialization.State, seconds float64) {
	outcome := OutcomeOf(state)
	observeStep(resource, state.Head(), outcome, seconds)
	Ended(resource, outcome)
}

// OutcomeOf returns why an object is not revealed.
func OutcomeOf(state *initialization.State) Outcome {
	switch rules.Cause(state) {
	case initialization.CauseRejected, initialization.CauseCheckRejected:
		return Rejected
	case initialization.CauseDenied:
		return Denied
	case initialization.CauseTimedOut, initialization.CauseCheckTimedOut:
		return TimedOut
	case initialization.CauseWithdrawn:
		return Withdrawn
	default:
		return Deleted
	}
}

func observeStep(resource schema.GroupResource, initializer string, outcome Outcome, seconds float64) {
	steps.WithLabelValues(resources.word(resource.String()), initializers.word(initializer), string(outcome)).Observe(seconds)
}

func count(resource schema.GroupResource, news rules.News) {
	if c := news.Check; c != nil {
		opened := c.Deadline.Add(-time.Duration(c.TimeoutSeconds) * time.Second)
		checks.WithLabelValues(resources.word(resource.String()), initializers.word(c.Name), string(c.Verdict)).Observe(c.Ended.Sub(opened).Seconds())
	} else if news.OfCheck && news.What != rules.Approved {
		changes.WithLabelValues(resources.word(resource.String()), string(news.What)).Inc()
	}
}

// vocabulary bounds the values of a label: past its limit, every new one is "other".
type vocabulary struct {
	limit int
	mu    sync.Mutex
	words map[string]bool
}

func (v *vocabulary) word(value string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.words[value] {
		if len(v.words) >= v.limit {
			return "other"
		}
		if v.words == nil {
			v.words = map[string]bool{}
		}
		v.words[value] = true
	}
	return value
}
