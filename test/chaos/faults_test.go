package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	kills         = "faults: servers killed"
	killsPerRound = 4
)

// expected is what every run must have seen, or it has shown too little.
var expected = []string{
	"creates answered " + created, "creates answered " + rejected, "creates answered " + timedOut,
	"creates answered " + withdrawn, "creates answered " + deleted,
	"turns in which the initializer " + stalls, "turns in which the initializer " + crashes, "turns in which the initializer " + repeats,
	"answers refused as stale or late", "deletes by users", "gets answered 425",
	"objects seen in watches", "objects seen in lists", "watches that could not resume (410)",
	"checked creates answered " + created, "checked creates answered " + checkRejected,
	"updates answered 200", "updates answered " + checkRejected, "updates answered " + checkTimedOut, "updates answered " + staged, "updates answered " + superseded,
	"competing updates answered 200", "competing updates answered " + staged, "withdrawals", "stale passes refused", "calls of the webhook",
	"values swapped while a label was staged", overruns, cutOff,
}

// injectFaults runs rounds of faults until there have been enough. It is paced by stored objects and not by time,
// so a slow machine makes the run longer and no weaker.
func (w *world) injectFaults() {
	r := newRand()
	rounds := max(1, (*minKills+killsPerRound-1)/killsPerRound)
	for range rounds {
		deadly := []func(){
			func() { w.killServers(w.servers[0]) },
			func() { w.killServers(w.servers[1]) },
			func() { w.awaitQuickCall(); w.killServers(w.servers[:]...) },
		}
		// These come last in a round, so that what they leave behind in a server is still there at the end.
		victim, leader := w.servers[r.IntN(2)], r.IntN(2) == 0
		survivable := []func(){
			func() { w.killMember(leader) },
			func() { w.compactBehind(victim) },
			func() { w.slowDown(victim.peer) },
		}
		for _, fault := range slices.Concat(shuffled(r, deadly), shuffled(r, survivable)) {
			w.awaitCreates(*minCreates / rounds / 12)
			fault()
		}
		_, objects := w.history.progress()
		w.awaitCreates((*minCreates - objects) / max(1, rounds-w.counted(kills)/killsPerRound+1))
	}
	testkit.Must(w.t, w.await(func(context.Context) error {
		if i := slices.IndexFunc(expected, func(what string) bool { return w.counted(what) == 0 }); i >= 0 {
			return fmt.Errorf("the run had no %s", expected[i])
		}
		return nil
	}))
}

func shuffled(r *rand.Rand, faults []func()) []func() {
	r.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

// awaitCreates returns when n more objects have been stored. It gives up only if none is for a long time.
func (w *world) awaitCreates(n int) {
	_, objects := w.history.progress()
	for goal := objects + n; objects < goal; {
		testkit.Must(w.t, w.await(func(context.Context) error {
			before := objects
			if _, objects = w.history.progress(); objects == before {
				return errors.New("no object is being stored")
			}
			return nil
		}))
	}
}

func (w *world) killServers(victims ...*server) {
	for _, s := range victims {
		w.kill(s.Process)
		w.count(kills)
	}
	if len(victims) == 1 {
		w.awaitCreates(20) // The survivor sees to the victim's objects.
		w.start(victims[0].Process)
		return
	}
	w.start(victims[0].Process, victims[1].Process)
}

func (w *world) killMember(leader bool) {
	var victim int
	testkit.Must(w.t, w.await(func(ctx context.Context) (err error) {
		victim, err = w.etcd.leader(ctx)
		return err
	}))
	what := "faults: etcd leaders killed"
	if !leader {
		victim, what = (victim+1)%len(w.etcd.members), "faults: etcd followers killed"
	}
	w.kill(w.etcd.members[victim])
	w.count(what)
	w.awaitCreates(40)
	w.start(w.etcd.members[victim])
}

// compactBehind cuts a server off from etcd while its peer finishes the objects whose creates it holds, and
// then discards that history. The server's watches cannot resume, so it has to find out in another way.
func (w *world) compactBehind(s *server) {
	const rebuilds = `apiserver_watch_cache_initializations_total{group="sample.vestibule.dev",resource="workloads"}`
	var before float64
	testkit.Must(w.t, w.await(func(ctx context.Context) (err error) {
		before, _, err = s.metric(ctx, rebuilds)
		return err
	}))
	s.link.cut()
	w.awaitCreates(40)
	revision, _ := w.history.progress()
	testkit.Must(w.t, w.await(func(ctx context.Context) error {
		if _, err := w.etcd.Compact(ctx, revision); !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
		return nil // An earlier try took effect.
	}))
	s.link.restore(w.t.Context())
	testkit.Must(w.t, w.await(func(ctx context.Context) error {
		after, _, err := s.metric(ctx, rebuilds)
		if err == nil && after <= before {
			err = fmt.Errorf("the compaction has not broken the watch of %s", s.name)
		}
		return err
	}))
	w.count("faults: compactions that broke a server's watch")
}

// slowDown makes all that a server reads old by the time it acts on it.
func (w *world) slowDown(s *server) {
	s.link.slow.Store(true)
	defer s.link.slow.Store(false)
	w.count("faults: slow links to etcd")
	w.awaitCreates(150)
}

// abandonObjects leaves objects and changes that nobody will answer for to servers that have just started, and get no request.
func (w *world) abandonObjects() {
	for _, k := range kinds {
		object := k.object("", func() string { return stalls })
		object.Metadata.GenerateName, object.Metadata.Finalizers = "abandoned-", []string{"example.com/creator"}
		if k.checked() {
			w.abandonChange(k, object)
			object.Metadata.Labels = map[string]string{approval.label(): "true"}
		}
		testkit.Must(w.t, w.await(func(ctx context.Context) error {
			if code, _ := w.servers[0].call(ctx, http.MethodPost, k.path()+optIn, plainJSON, encode(object)); code != http.StatusAccepted {
				return fmt.Errorf("creating a %s without waiting: %d", k.name, code)
			}
			return nil
		}))
	}
	w.killServers(w.servers[:]...)
}

func (w *world) abandonChange(k *kind, object document) {
	patch := encode(document{Metadata: meta{Labels: map[string]string{approval.label(): "true"}}})
	testkit.Must(w.t, w.await(func(ctx context.Context) error {
		_, live := w.servers[0].call(ctx, http.MethodPost, k.path(), plainJSON, encode(object))
		if code, reply := w.servers[0].call(ctx, http.MethodPatch, k.path()+"/"+live.Metadata.Name+optIn, mergePatch, patch); causeIn(reply.Details) != staged {
			return fmt.Errorf("staging a change of a %s: %d", k.name, code)
		}
		return nil
	}))
}
