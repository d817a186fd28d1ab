package hostapi

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
)

// Await reports whether a cache became ready within the five seconds for which a request waits.
func Await(ctx context.Context, ready func() bool) bool {
	return ready() || wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 5*time.Second, false,
		func(context.Context) (bool, error) { return ready(), nil }) == nil
}

// Decorate makes a plugin refuse requests with a 503 while it cannot read what it needs. Left alone,
// upstream's plugins would wait and then answer 403 without a reason, or decide from a stale cache.
func (i *Informers) Decorate(plugin admission.Interface, name string) admission.Interface {
	if len(i.byPlugin[name]) == 0 {
		return plugin
	}
	return Guarded(plugin, i.Check(name))
}

// Check returns a function that gives that 503, or nil once the plugin can decide.
func (i *Informers) Check(name string) func(context.Context) error {
	return (&guard{name: name, needs: i.byPlugin[name]}).check
}

// Guarded returns a plugin that runs only if check returns nil.
func Guarded(plugin admission.Interface, check func(context.Context) error) admission.Interface {
	return Intercept(plugin, func(next Phase) Phase {
		return func(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
			if err := check(ctx); err != nil {
				return err
			}
			return next(ctx, a, o)
		}
	})
}

// guard stands before one plugin.
type guard struct {
	name   string
	needs  []*watched
	synced atomic.Bool
}

func (g *guard) check(ctx context.Context) error {
	var cold *watched
	if !g.synced.Load() {
		Await(ctx, func() bool {
			cold = g.firstCold()
			return cold == nil || cold.Refusal() != nil
		})
	}
	for _, w := range g.needs {
		if err := w.Refusal(); err != nil {
			return g.unavailable(initialization.CauseConfigurationFailure, err, 0) // only an administrator can end this
		}
	}
	if cold == nil {
		return nil
	}
	if failure := cold.failure.Load(); failure != nil {
		return g.unavailable(initialization.CauseConfigurationFailure, fmt.Errorf("cannot list %s: %w", cold.resource.GroupResource(), *failure), 1)
	}
	return g.unavailable(initialization.CauseConfigurationPending, fmt.Errorf("%s have not loaded yet", cold.resource.GroupResource()), 1)
}

// firstCold returns a resource whose informer has not synced, or nil.
func (g *guard) firstCold() *watched {
	for _, w := range g.needs {
		if !w.informer.HasSynced() {
			return w
		}
	}
	g.synced.Store(true)
	return nil
}

func (g *guard) unavailable(cause metav1.CauseType, err error, retryAfterSeconds int32) error {
	return Loading(fmt.Sprintf("admission plugin %s cannot decide", g.name), cause, err, retryAfterSeconds)
}

// Loading returns the 503 for a request that depends on configuration that the server does not have.
func Loading(consequence string, cause metav1.CauseType, err error, retryAfterSeconds int32) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    http.StatusServiceUnavailable,
		Reason:  initialization.ReasonLoadingConfiguration,
		Message: fmt.Sprintf("%s: %v", consequence, err),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: cause, Message: err.Error()}}, RetryAfterSeconds: retryAfterSeconds},
	}}
}
