// Package testkit holds the assertions and waits that this module's tests share.
package testkit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Patience limits every wait. It is generous, since only a failing test spends it.
const Patience = 2 * time.Minute

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test, and lets it go on, if got differs from want. An empty map or slice equals a nil one.
func Equal[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Refusal returns nil if err is an API error with the code, whose message holds the text.
// It fits both Must and Eventually.
func Refusal(err error, code int32, text string) error {
	if err == nil {
		return fmt.Errorf("got no error, want status %d with %q", code, text)
	}
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return fmt.Errorf("got an error with no status, want status %d with %q: %w", code, text, err)
	}
	if got := status.Status(); got.Code != code || !strings.Contains(got.Message, text) {
		return fmt.Errorf("got status %d, want %d with %q: %w", got.Code, code, text, err)
	}
	return nil
}

// Poll repeats check until it returns nil, ctx ends or Patience runs out, and returns its last result.
// Unlike Eventually, it may be called from any goroutine.
func Poll(ctx context.Context, check func() error) (last error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	delay := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.5, Steps: 10, Cap: 100 * time.Millisecond}.DelayFunc()
	// The check's own error says more than that time ran out.
	_ = delay.Until(ctx, true, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return last
}

// Eventually ends the test, with the last error of check, unless check returns nil within Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Poll(t.Context(), check); err != nil {
		t.Fatalf("gave up waiting: %v", err)
	}
}

// Until is Eventually for a condition that has no error to give. What states the condition, as in "the object is gone".
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if !condition() {
			return fmt.Errorf("it never came about that %s", what)
		}
		return nil
	})
}

// Receive returns the next value of a channel, or ends the test if none comes within Patience.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for a %T", value)
	}
	return value
}
