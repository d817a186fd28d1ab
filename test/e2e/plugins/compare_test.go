//go:build e2e

package plugins

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vestibule/vestibule/internal/testkit"
)

// comparison sends requests to both sides, and counts what they agreed on.
type comparison struct {
	t            *testing.T
	theirs, ours *side
	outcomes     map[string]int
}

var refuser = regexp.MustCompile(`admission webhook "(\w+)\.plugins\.vestibule\.dev" denied`)

// agree sends one request to each side. It returns our outcome: "admitted", "invalid", or the
// plugin that refused. Send returns the part of the admitted object that must be the same.
func agree[T any](c *comparison, send func(*side) (T, error)) (string, error) {
	want, wantErr := send(c.theirs)
	got, gotErr := send(c.ours)
	switch status, _ := errors.AsType[*apierrors.StatusError](gotErr); {
	case (wantErr == nil) != (gotErr == nil):
		return "", errors.Join(errors.New("only one side refused"), labelled("Kubernetes", wantErr), labelled("ours", gotErr))
	case gotErr == nil:
		if diff := cmp.Diff(want, got); diff != "" {
			return "", fmt.Errorf("(-Kubernetes +ours):\n%s", diff)
		}
		return "admitted", nil
	case apierrors.IsInvalid(gotErr):
		return "invalid", nil
	case status == nil || status.ErrStatus.Code != http.StatusForbidden || !refuser.MatchString(gotErr.Error()):
		return "", fmt.Errorf("ours is not a plugin's 403: %w", gotErr)
	}
	return refuser.FindStringSubmatch(gotErr.Error())[1], nil
}

func labelled(label string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", label, err)
}

// check counts the outcome of a request about input, and reports whether both sides admitted it.
func check[I, T any](c *comparison, kind string, input I, send func(*side) (T, error)) bool {
	outcome, err := agree(c, send)
	if err != nil {
		text, _ := json.Marshal(input)
		c.t.Errorf("%s %s\n%v", kind, text, err)
		if c.outcomes["disagreed"]++; c.outcomes["disagreed"] == 10 {
			c.t.FailNow()
		}
		return false
	}
	c.outcomes[kind+" "+outcome]++
	return outcome == "admitted"
}

// settle repeats a request until both sides agree on the wanted outcome: their caches may be behind.
func settle[T any](c *comparison, want string, send func(*side) (T, error)) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		got, err := agree(c, send)
		if err == nil && got != want {
			return fmt.Errorf("got the outcome %q, want %q", got, want)
		}
		return err
	})
}

// covered fails if the random objects reached an outcome too seldom for agreement to mean much.
func (c *comparison) covered(least map[string]int) {
	c.t.Log(c.outcomes)
	for outcome, want := range least {
		if got := c.outcomes[outcome]; got < want {
			c.t.Errorf("%q came up %d times, want at least %d", outcome, got, want)
		}
	}
}
