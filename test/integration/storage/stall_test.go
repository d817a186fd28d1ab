package storage_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestAStallDelaysNoOtherNamespace(t *testing.T) {
	s := newScene(t)
	s.gate(quickIgnore)
	stalled := []scene{s.in("first"), s.in("second"), s.in("third")}

	release := make(chan struct{})
	var timedOut atomic.Int32
	validators.Store(s.plural, func(ctx context.Context, a admission.Attributes) error {
		// Only the reveal check stalls. Its request is a patch.
		if info, _ := request.RequestInfoFrom(ctx); info.Verb == "create" || a.GetNamespace() == s.namespace {
			return nil
		}
		select {
		case <-release:
		case <-ctx.Done():
			timedOut.Add(1)
		}
		return ctx.Err()
	})
	const each = 20
	for _, tenant := range stalled {
		for i := range each {
			tenant.stage(fmt.Sprint("stalled-", i), "", "")
		}
	}
	for _, tenant := range stalled {
		testkit.Until(t, "every step has expired", func() bool { return strings.Count(tenant.get(tenant.path(optIn)).body, `\"expired\":true`) == each })
	}

	s.create("other").want(http.StatusCreated)
	testkit.Equal(t, "the stalled checks that ended first", 0, timedOut.Load())
	close(release)
	for _, tenant := range stalled {
		testkit.Until(t, "every step is skipped", func() bool { return len(tenant.get(tenant.path("")).names()) == each })
	}
}
