package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const profileSeconds = 8

// creates returns a row that compares two servers' creates a second.
func creates(work string, ours, peer setup) func(*bench, context.Context) error {
	return func(b *bench, ctx context.Context) error {
		return b.with(ctx, func(ctx context.Context, sides []*server) error {
			made, err := b.compareRates(ctx, work, sides, func(s *server) error { return s.create(ctx, s.steps) })
			if err != nil {
				return err
			}
			for i, s := range sides {
				if err := s.checkStored(ctx, made[i]); err != nil {
					return err
				}
			}
			return nil
		}, ours, peer)
	}
}

// compareRates adds a line for each number of clients, and returns how many writes succeeded on each side.
func (b *bench) compareRates(ctx context.Context, work string, sides []*server, write func(*server) error) (made [2]int, err error) {
	writeFor := func(side, clients int, length time.Duration) int {
		s, end := sides[side], time.Now().Add(length)
		n := s.repeat(ctx, clients, func() bool { return time.Now().Before(end) }, func() error { return write(s) })
		made[side] += n
		return n
	}
	for i := range sides {
		writeFor(i, 32, b.length) // A warm-up.
	}
	for _, clients := range b.clients {
		r := &result{work: work, clients: clients, unit: "/s"}
		var cpu [2]time.Duration
		var counted [2]int
		if err := b.interleave(func(i int) error {
			s := sides[i]
			began, used, failed := time.Now(), s.cpu(), s.errors.len()
			n := writeFor(i, clients, b.length)
			r.samples[i] = append(r.samples[i], float64(n)/time.Since(began).Seconds())
			r.errors += s.errors.len() - failed
			cpu[i], counted[i] = cpu[i]+s.cpu()-used, counted[i]+n
			return ctx.Err()
		}); err != nil {
			return made, err
		}
		r.note = fmt.Sprintf("CPU %.0f against %.0f µs; resident %.0f against %.0f MB",
			1e6*cpu[0].Seconds()/float64(counted[0]), 1e6*cpu[1].Seconds()/float64(counted[1]), sides[0].resident()/1e6, sides[1].resident()/1e6)
		b.results = append(b.results, r)
	}
	return made, b.profile(ctx, sides[0], work, func(end time.Time) { writeFor(0, b.clients[len(b.clients)-1], time.Until(end)) })
}

// profile saves the server's CPU and heap profiles under a load, if -profiles is set.
func (b *bench) profile(ctx context.Context, s *server, name string, load func(end time.Time)) error {
	if b.profiles == "" {
		return nil
	}
	var loading sync.WaitGroup
	defer loading.Wait()
	loading.Go(func() { load(time.Now().Add(profileSeconds * time.Second)) })
	return errors.Join(b.saveProfile(ctx, s, fmt.Sprint("profile?seconds=", profileSeconds), name), b.saveProfile(ctx, s, "heap", name+" heap"))
}

// times calls f n times, 32 at once.
func (s *server) times(ctx context.Context, n int, f func() error) error {
	var started atomic.Int64
	if done := s.repeat(ctx, 32, func() bool { return started.Add(1) <= int64(n) }, f); done != n {
		return fmt.Errorf("only %d of %d requests succeeded", done, n)
	}
	return nil
}

// repeat has each client call f while there is more to do. It counts errors, and returns the number of successes.
func (s *server) repeat(ctx context.Context, clients int, more func() bool, f func() error) int {
	var done atomic.Int64
	var group sync.WaitGroup
	for range clients {
		group.Go(func() {
			for ctx.Err() == nil && more() {
				if err := f(); err == nil {
					done.Add(1)
				} else if ctx.Err() == nil {
					s.errors.add(err)
				}
			}
		})
	}
	group.Wait()
	return int(done.Load())
}

// checkStored checks that the server holds n config maps, and that all have passed every step.
func (s *server) checkStored(ctx context.Context, n int) error {
	stored, err := s.list(ctx, optIn)
	if err != nil {
		return err
	}
	if len(stored) != n {
		return fmt.Errorf("%d config maps are stored, but %d were created", len(stored), n)
	}
	for i := range stored {
		if err := stored[i].check(s.steps); err != nil {
			return err
		}
	}
	return nil
}
