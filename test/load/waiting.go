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

// idle compares, over the same seconds, the CPU time of three servers: with many pending objects, with none, and with as many ordinary ones.
func (b *bench) idle(ctx context.Context) error {
	// The runtime collects garbage once in this time, even if there is none.
	const length = 2 * time.Minute
	n := 100000 / b.shrink
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		pending, ordinary := sides[0], sides[2]
		if err := ordinary.times(ctx, n, func() error { return ordinary.create(ctx, nil) }); err != nil {
			return err
		}
		var grown float64
		for _, s := range sides {
			err := s.configure(ctx, "initializers", work.Steps(1), func(string) string { return longTimeout })
			if err == nil && s == pending {
				grown, err = s.growth(ctx, func() error { return s.createPending(ctx, n) })
			}
			if err != nil {
				return err
			}
		}
		time.Sleep(idleTime) // The runtime returns to the system what the creates used.
		var before []time.Duration
		for _, s := range sides {
			before = append(before, s.cpu())
		}
		time.Sleep(length)
		share := func(i int) series { return series{100 * (sides[i].cpu() - before[i]).Seconds() / length.Seconds()} }
		title, unit := number(float64(n))+" pending, idle CPU, against ", "% of a core"
		b.results = append(b.results,
			&result{work: title + "none", unit: unit, samples: [2]series{share(0), share(1)}, note: fmt.Sprintf("%.0f MB more", grown/1e6)},
			&result{work: title + "as many ordinary objects", unit: unit, samples: [2]series{share(0), share(2)}})
		return b.profile(ctx, pending, "idle", func(time.Time) {})
	}, vestibule("shipped", 0, nil), vestibule("shipped", 0, nil), vestibule("shipped", 0, nil))
}
