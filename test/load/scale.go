package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vestibule/vestibule/initialization"
)

const (
	anyPending = "?labelSelector=" + initialization.Label
	idleTime   = 5 * time.Second
)

// lists compares the time of a whole LIST with and without the filter.
func (b *bench) lists(ctx context.Context) error {
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		stored := 0
		for _, n := range []int{5000 / b.shrink, 50000 / b.shrink} {
			for _, s := range sides {
				if err := errors.Join(s.times(ctx, n-stored, func() error { return s.create(ctx, nil) }), s.checkStored(ctx, n)); err != nil {
					return err
				}
			}
			stored = n
			r := &result{work: fmt.Sprintf("LIST of %s, against no filter", number(float64(n))), unit: " ms"}
			if err := b.interleave(func(i int) error {
				s, began := sides[i], time.Now()
				done := s.repeat(ctx, 1, func() bool { return time.Since(began) < b.length }, func() error { return s.drain(ctx, configMaps) })
				r.samples[i] = append(r.samples[i], 1e3*time.Since(began).Seconds()/float64(done))
				return errors.Join(ctx.Err(), s.errors.err())
			}); err != nil {
				return err
			}
			b.results = append(b.results, r)
		}
		return b.profile(ctx, sides[0], "list", func(end time.Time) {
			sides[0].repeat(ctx, 1, func() bool { return time.Now().Before(end) }, func() error { return sides[0].drain(ctx, configMaps) })
		})
	}, vestibule("shipped", 0, nil), withoutGate)
}

func (s *server) drain(ctx context.Context, path string) error {
	body, err := s.open(ctx, http.MethodGet, path, nil, http.StatusOK)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

// held measures the memory of held creates, and then lets them all finish.
func (b *bench) held(ctx context.Context) error {
	n := 10000 / b.shrink
	var object float64
	if err := b.with(ctx, func(ctx context.Context, sides []*server) (err error) {
		object, err = sides[0].growth(ctx, func() error { return sides[0].createPending(ctx, n) })
		return err
	}, vestibule("shipped", 1, nil)); err != nil {
		return err
	}
	return b.with(ctx, func(ctx context.Context, sides []*server) error {
		s := sides[0]
		var creators sync.WaitGroup
		total, err := s.growth(ctx, func() error {
			return s.hold(ctx, n, anyPending, &creators, func() { s.errors.add(s.create(ctx, s.steps)) })
		})
		if err != nil {
			return err
		}
		if err := errors.Join(b.saveProfile(ctx, s, "heap", "held"), runRunners(ctx, s)); err != nil {
			return err
		}
		creators.Wait()
		b.results = append(b.results, &result{
			work: number(float64(n)) + " held creates, memory for each", unit: " KB", errors: s.errors.len(),
			samples: [2]series{{(total - object) / float64(n) / 1e3}}, note: fmt.Sprintf("besides %.1f KB for the stored object", object/float64(n)/1e3),
		})
		return s.checkStored(ctx, n)
	}, vestibule("shipped", 1, nil, "--initializer-wait=5m"))
}

// hold starts n writes, 32 at once, and returns when the query has found all their objects.
func (s *server) hold(ctx context.Context, n int, query string, writers *sync.WaitGroup, write func()) error {
	watching, stop := context.WithTimeout(ctx, 4*time.Minute)
	defer stop()
	stored := make(chan struct{}, n)
	s.background(watching, func(ctx context.Context) error {
		return s.watch(ctx, query, func(*configMap) { stored <- struct{}{} })
	})
	return s.times(watching, n, func() error {
		writers.Go(write)
		select {
		case <-stored:
			return nil
		case <-watching.Done():
			return watching.Err()
		}
	})
}

func (s *server) growth(ctx context.Context, f func() error) (float64, error) {
	before, err := s.memory(ctx)
	if err != nil {
		return 0, err
	}
	if err := f(); err != nil {
		return 0, err
	}
	after, err := s.memory(ctx)
	return after - before, err
}

func (s *server) createPending(ctx context.Context, n int) error {
	return s.times(ctx, n, func() error {
		_, err := s.post(ctx, optIn, http.StatusAccepted)
		return err
	})
}

// pending compares the cost of keeping, and then of expiring, 100,000 pending objects with that of 10,000.
func (b *bench) pending(ctx context.Context) error {
	const work = "100,000 pending, against 10,000: "
	memory := &result{work: work + "memory", unit: " MB"}
	expiry := &result{work: work + "time to expire all", unit: " s"}
	idle := &result{work: work + "idle CPU", unit: "% of a core"}
	perCreate := 1500 * time.Microsecond // A guess for the small run, which then measures it.
	for i, n := range []int{10000, 100000} {
		side := 1 - i
		if err := b.with(ctx, func(ctx context.Context, sides []*server) error {
			s, began := sides[0], time.Now()
			deadline := began.Add(time.Duration(n)*perCreate*3/2 + 2*idleTime)
			grown, err := s.growth(ctx, func() error {
				defer func() { perCreate = time.Since(began) / time.Duration(n) }()
				return s.createDue(ctx, n, deadline)
			})
			if err != nil {
				return err
			}
			used := s.cpu()
			time.Sleep(idleTime)
			idle.samples[side] = series{100 * (s.cpu() - used).Seconds() / idleTime.Seconds()}
			memory.samples[side] = series{grown / 1e6}
			if time.Now().After(deadline) {
				return errors.New("objects expired before they were measured; the machine's speed is too uneven")
			}
			err = s.awaitExpiry(ctx, deadline)
			expiry.samples[side] = series{time.Since(deadline).Seconds()}
			return err
		}, vestibule("shipped", 1, nil)); err != nil {
			return err
		}
	}
	b.results = append(b.results, memory, expiry, idle)
	return nil
}

// createDue makes pending objects that all fall due just after the deadline, by shortening the step's timeout as it goes.
func (s *server) createDue(ctx context.Context, n int, deadline time.Time) error {
	const batch = 1000
	for range n / batch {
		patch := fmt.Appendf(nil, `{"initializers":[{"name":%q,"rules":[{%s}],"timeoutSeconds":%.0f}]}`,
			s.steps[0], configMapRule, max(1, math.Ceil(time.Until(deadline).Seconds())))
		if _, err := s.do(ctx, http.MethodPatch, ourConfigurations+"/load", patch, http.StatusOK); err != nil {
			return err
		}
		if err := s.createPending(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// awaitExpiry returns when no object is left, pending or not.
func (s *server) awaitExpiry(ctx context.Context, deadline time.Time) error {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 15*time.Minute, true, func(ctx context.Context) (bool, error) {
		if time.Now().Before(deadline) {
			return false, nil
		}
		left, err := s.list(ctx, optIn+"&limit=1")
		return len(left) == 0, err
	})
}
