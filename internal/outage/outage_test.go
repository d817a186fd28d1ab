package outage

import (
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestRefusalOrOutage(t *testing.T) {
	var resource schema.GroupResource
	for err, want := range map[error]bool{
		apierrors.NewForbidden(resource, "x", errors.New("too many replicas")):               true,
		apierrors.NewBadRequest("no"):                                                        true,
		apierrors.NewInvalid(schema.GroupKind{}, "x", nil):                                   true,
		apierrors.NewForbidden(resource, "x", errors.New("not yet ready to handle request")): false,
		apierrors.NewTooManyRequests("busy", 1):                                              false,
		apierrors.NewInternalError(errors.New("the webhook is down")):                        false,
		errors.New("plain"): false,
	} {
		if _, got := Refusal(err); got != want {
			t.Errorf("%v: got a refusal: %t, want %t", err, got, want)
		}
	}
}

func TestOutageAsAClientSeesIt(t *testing.T) {
	for err, want := range map[error]bool{
		nil: false,
		fmt.Errorf("wrapped: %w", apierrors.NewBadRequest("no")): false,
		apierrors.NewTooManyRequests("busy", 1):                  true,
		apierrors.NewServiceUnavailable("down"):                  true,
		errors.New("connection refused"):                         true,
	} {
		if got := Is(err); got != want {
			t.Errorf("%v: got an outage: %t, want %t", err, got, want)
		}
	}
}
