package test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/vestibule/vestibule/examples/operator/internal/initializer"
	"github.com/vestibule/vestibule/examples/operator/internal/service"
	webhookv1 "github.com/vestibule/vestibule/examples/operator/internal/webhook/v1"
)

// slowCatalog takes 90 seconds over as many calls as it is told to.
type slowCatalog struct{ calls, slow atomic.Int32 }

func (c *slowCatalog) Offer(ctx context.Context) (service.Offer, error) {
	c.calls.Add(1)
	s := &service.Service{}
	if c.slow.Add(-1) >= 0 {
		s.Delay = 90 * time.Second
	}
	return s.Offer(ctx)
}

// A client with default settings waits out a check and an initializer of 90 seconds each.
func TestSlowWebhooks(t *testing.T) {
	ctx, server, catalog := t.Context(), startTestServer(t), &slowCatalog{}
	c := newClient(t, server.Admin())
	port, certDir := configureWebhooks(t, c)
	mgr, err := ctrl.NewManager(server.Admin(), ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: certDir}),
	})
	must(t, err)
	must(t, webhookv1.SetupDatabaseWebhookWithManager(mgr, catalog))
	must(t, initializer.SetupWithManager(mgr, &service.Service{Dir: t.TempDir()}))
	background(t, mgr.Start)
	grown, created := database("grown", 1), database("created", 1)
	must(t, c.Create(ctx, grown))

	catalog.calls.Store(0)
	catalog.slow.Store(2)
	results := make(chan error, 2)
	go func() { results <- resize(ctx, c, grown, 2) }()
	go func() { results <- c.Create(ctx, created) }()
	t.Parallel() // Only here, so that the 90 seconds pass however few tests may run at once.
	must(t, errors.Join(<-results, <-results))

	equal(t, "the size", 2, grown.Spec.SizeMiB)
	equal(t, "the version", "17", created.Spec.Version)
	equal(t, "the calls: the update's check, and the create's initializer and check", 3, catalog.calls.Load())
}
