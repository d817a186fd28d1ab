package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

const (
	quickSteps = 3
	quick      = `"sideEffects":"None"`
)

// configure stores an InitializerConfiguration whose list, "initializers" or "checks", has an entry for each step.
func (s *server) configure(ctx context.Context, list string, steps []string, fields func(step string) string) error {
	var entries []string
	for _, step := range steps {
		entries = append(entries, fmt.Sprintf(`{"name":%q,"rules":[{%s}],%s}`, step, configMapRule, fields(step)))
	}
	body := fmt.Appendf(nil, `{"apiVersion":"vestibule.dev/v1alpha1","kind":"InitializerConfiguration","metadata":{"name":"load"},%q:[%s]}`, list, strings.Join(entries, ","))
	_, err := s.do(ctx, http.MethodPost, ourConfigurations+"?fieldValidation=Strict", body, http.StatusCreated)
	return err
}

// webhooks returns a function that serves a handler until ctx ends, and gives its clientConfig.
func webhooks(ctx context.Context, dir string) (func(http.Handler) string, error) {
	ca, err := cluster.NewCA(dir, "webhook-ca")
	if err != nil {
		return nil, err
	}
	certificate, err := ca.Serving("webhook")
	return func(handler http.Handler) string {
		webhook := serveWebhook(handler, certificate.TLS)
		context.AfterFunc(ctx, webhook.Close)
		return fmt.Sprintf(`{"url":%q,"caBundle":%q}`, webhook.URL, base64.StdEncoding.EncodeToString(ca.PEM))
	}, err
}

// quickWebhooks gives one of our servers the webhooks that withWebhooks gives Kubernetes, as initializers.
func quickWebhooks(start setup) setup {
	return func(ctx context.Context, s *server, dir string) error {
		if err := start(ctx, s, dir); err != nil {
			return err
		}
		serve, err := webhooks(ctx, dir)
		if err != nil {
			return err
		}
		s.steps = work.Steps(quickSteps)
		return s.configure(ctx, "initializers", s.steps, func(step string) string { return quick + `,"webhook":` + serve(signing(step)) })
	}
}

func quickCompiledIn(ctx context.Context, s *server, dir string) error {
	if err := vestibule("compiled-in", 0, nil)(ctx, s, dir); err != nil {
		return err
	}
	s.steps = work.Steps(quickSteps)
	return s.configure(ctx, "initializers", s.steps, func(string) string { return quick })
}

// quickChecks compares three validating webhooks as our checks with the same on Kubernetes.
func (b *bench) quickChecks(ctx context.Context) error {
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		var calls [2]atomic.Int64
		serve, err := webhooks(ctx, b.dir)
		if err != nil {
			return err
		}
		if err := errors.Join(
			sides[0].configure(ctx, "checks", work.Steps(quickSteps), func(string) string { return quick + `,"webhook":` + serve(passing(&calls[0])) }),
			sides[1].configureValidating(ctx, serve, &calls[1]),
		); err != nil {
			return err
		}
		compare := func(work string, write func(*server) error) ([2]int, error) {
			before := [2]int64{calls[0].Load(), calls[1].Load()}
			made, err := b.compareRates(ctx, work, sides, write)
			for i := range sides {
				if got := calls[i].Load() - before[i]; got < int64(quickSteps*made[i]) {
					err = errors.Join(err, fmt.Errorf("%d writes made only %d calls", made[i], got))
				}
			}
			return made, err
		}

		// A client takes an object for the length of an update, so that no two conflict.
		idle := make(chan int, max(32, slices.Max(b.clients)))
		for _, s := range sides {
			s.names.Store(0)
			if err := s.times(ctx, cap(idle), func() error { return s.create(ctx, nil) }); err != nil {
				return err
			}
		}
		for i := range cap(idle) {
			idle <- i + 1
		}
		made, err := compare("3 quick checks, creates, against 1.34", func(s *server) error { return s.create(ctx, nil) })
		if err != nil {
			return err
		}
		var serial atomic.Int64
		if _, err := compare("3 quick checks, updates, against 1.34", func(s *server) error {
			n := <-idle
			defer func() { idle <- n }()
			return s.change(ctx, n, fmt.Sprint(serial.Add(1)))
		}); err != nil {
			return err
		}
		return errors.Join(sides[0].checkStored(ctx, cap(idle)+made[0]), sides[1].checkStored(ctx, cap(idle)+made[1]))
	}, vestibule("shipped", 0, nil), withWebhooks(0))
}

// configureValidating gives Kubernetes the webhooks, and waits until it calls them.
func (s *server) configureValidating(ctx context.Context, serve func(http.Handler) string, calls *atomic.Int64) error {
	var entries []string
	for _, step := range work.Steps(quickSteps) {
		entries = append(entries, fmt.Sprintf(`{"name":%q,"clientConfig":%s,"rules":[{"operations":["CREATE","UPDATE"],%s}],%s,"admissionReviewVersions":["v1"]}`,
			step, serve(passing(calls)), configMapRule, quick))
	}
	body := fmt.Appendf(nil, `{"metadata":{"name":"load"},"webhooks":[%s]}`, strings.Join(entries, ","))
	if _, err := s.do(ctx, http.MethodPost, "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", body, http.StatusCreated); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := s.post(ctx, "?dryRun=All", http.StatusCreated)
		return calls.Load() > 0, err
	})
}

// change patches the data of the nth config map, and checks that the reply has the change.
func (c *client) change(ctx context.Context, n int, greeting string) error {
	reply, err := c.do(ctx, http.MethodPatch, fmt.Sprintf("%s/load-%07d", configMaps, n), fmt.Appendf(nil, `{"data":{"greeting":%q}}`, greeting), http.StatusOK)
	if err != nil {
		return err
	}
	var changed configMap
	if err := json.Unmarshal(reply, &changed); err != nil {
		return err
	}
	if got := changed.Data["greeting"]; got != greeting {
		return fmt.Errorf("%s has the greeting %q, not %q", changed.Metadata.Name, got, greeting)
	}
	return nil
}

// passing is a validating webhook that passes everything, and counts its calls.
func passing(calls *atomic.Int64) http.Handler {
	return reviewing(func(*configMap) string {
		calls.Add(1)
		return ""
	})
}
