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

// syncWait is how long a request waits for a plugin's informers.
const syncWait = 5 * time.Second

// Decorate makes a plugin refuse requests with a 503 while it cannot read what it needs. Left alone,
// upstream's plugins would wait and then answer 403 without a reason, or decide from a stale cache.
func (i *Informers) Decorate(plugin admission.Interface, name string) admission.Interface {
	needs := i.byPlugin[name]
	if len(needs) == 0 {
		return plugin
	}
	g := &guard{name: name, needs: needs}
	mutating, mutates := plugin.(admission.MutationInterface)
	validating, validates := plugin.(admission.ValidationInterface)
	switch {
	case mutates && validates:
		return guardedBoth{plugin, guardedAdmit{g, mutating}, guardedValidate{g, validating}}
	case mutates:
		return guardedMutator{plugin, guardedAdmit{g, mutating}}
	case validates:
		return guardedValidator{plugin, guardedValidate{g, validating}}
	}
	return plugin
}

// A decorated plugin takes part in the same phases as before.
type (
	guardedMutator struct {
		admission.Interface
		guardedAdmit
	}
	guardedValidator struct {
		admission.Interface
		guardedValidate
	}
	guardedBoth struct {
		admission.Interface
		guardedAdmit
		guardedValidate
	}
)

type guardedAdmit struct {
	guard *guard
	next  admission.MutationInterface
}

func (g guardedAdmit) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if err := g.guard.check(ctx); err != nil {
		return err
	}
	return g.next.Admit(ctx, a, o)
}

type guardedValidate struct {
	guard *guard
	next  admission.ValidationInterface
}

func (g guardedValidate) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if err := g.guard.check(ctx); err != nil {
		return err
	}
	return g.next.Validate(ctx, a, o)
}

type guard struct {
	name   string
	needs  []*watched
	synced atomic.Bool
}

func (g *guard) check(ctx context.Context) error {
	var cold *watched
	if !g.synced.Load() {
		cold = g.awaitSync(ctx)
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

// awaitSync returns a resource whose informer has not synced in time, or nil.
func (g *guard) awaitSync(ctx context.Context) *watched {
	ctx, cancel := context.WithTimeout(ctx, syncWait)
	defer cancel()
	for _, w := range g.needs {
		_ = wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
			return w.informer.HasSynced() || w.refused.Load() != nil, nil
		})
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
