package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

const longTimeout = `"timeoutSeconds":3600`

// heldUpdates measures the memory that is freed when the senders of staged changes hang up.
func (b *bench) heldUpdates(ctx context.Context) error {
	n := 10000 / b.shrink
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		s := sides[0]
		if err := s.times(ctx, n, func() error { return s.create(ctx, nil) }); err != nil {
			return err
		}
		if err := s.configure(ctx, "checks", work.Steps(1), func(string) string {
			return longTimeout + `,"subjects":[{"kind":"Group","name":"approvers"}]`
		}); err != nil {
			return err
		}
		atRest, err := s.goroutines(ctx)
		if err != nil {
			return err
		}
		var writers sync.WaitGroup
		var next atomic.Int64
		sending, hangUp := context.WithCancel(ctx)
		defer hangUp()
		total, err := s.growth(ctx, func() error {
			return s.hold(ctx, n, "?labelSelector="+initialization.Staged, &writers, func() {
				if err := s.change(sending, int(next.Add(1)), "changed"); sending.Err() == nil {
					s.errors.add(errors.Join(errors.New("an update was not held"), err))
				}
			})
		})
		if err := errors.Join(err, b.saveProfile(ctx, s, "heap", "held updates")); err != nil {
			return err
		}
		released, err := s.growth(ctx, func() error {
			hangUp()
			writers.Wait()
			return wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, time.Minute, false, func(ctx context.Context) (bool, error) {
				running, err := s.goroutines(ctx)
				return running < atRest+max(n/100, 50), err
			})
		})
		if err != nil {
			return err
		}
		b.results = append(b.results, &result{
			work: number(float64(n)) + " held updates, memory for each", unit: " KB", errors: s.errors.len(),
			samples: [2]series{{-released / float64(n) / 1e3}}, note: fmt.Sprintf("besides %.1f KB for the staged change", (total+released)/float64(n)/1e3),
		})
		return nil
	}, vestibule("shipped", 0, nil, "--initializer-wait=5m"))
}

func (s *server) goroutines(ctx context.Context) (n int, err error) {
	profile, err := s.get(ctx, "/debug/pprof/goroutine?debug=1")
	if err == nil {
		_, err = fmt.Sscanf(string(profile), "goroutine profile: total %d", &n)
	}
	return n, err
}

// idle compares, over the same seconds, the CPU time of a server that has many pending objects with that of one that has none.
func (b *bench) idle(ctx context.Context) error {
	n := 100000 / b.shrink
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		for _, s := range sides {
			if err := s.configure(ctx, "initializers", work.Steps(1), func(string) string { return longTimeout }); err != nil {
				return err
			}
		}
		grown, err := sides[0].growth(ctx, func() error { return sides[0].createPending(ctx, n) })
		if err != nil {
			return err
		}
		time.Sleep(idleTime)           // The runtime returns to the system what the creates used.
		const length = 2 * time.Minute // The runtime collects garbage once in that time, even if there is none.
		r := &result{work: number(float64(n)) + " pending, idle CPU, against none", unit: "% of a core", note: fmt.Sprintf("%.0f MB more", grown/1e6)}
		before := [2]time.Duration{sides[0].cpu(), sides[1].cpu()}
		time.Sleep(length)
		for i, s := range sides {
			r.samples[i] = series{100 * (s.cpu() - before[i]).Seconds() / length.Seconds()}
		}
		b.results = append(b.results, r)
		return errors.Join(b.saveProfile(ctx, sides[0], fmt.Sprint("profile?seconds=", 50), "idle"), b.saveProfile(ctx, sides[0], "heap", "idle heap"))
	}, vestibule("shipped", 0, nil), vestibule("shipped", 0, nil))
}
