//go:build e2e

package aggregated

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
)

// repeat calls f with fresh names from several goroutines, until the returned function is called.
func repeat(t *testing.T, workers int, f func(name string)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	var serial atomic.Int64
	for range workers {
		group.Go(func() {
			wait.UntilWithContext(ctx, func(context.Context) { f(fmt.Sprintf("w%d", serial.Add(1))) }, 100*time.Millisecond)
		})
	}
	return func() {
		cancel()
		group.Wait()
	}
}

func TestHostOutage(t *testing.T) {
	ctx, s := t.Context(), newSpace(t, "stalled")
	// One new server has to ask the host whom to trust. The other is told, and so can answer without it.
	asking := ownReplica(t, serverName)
	told := ownReplica(t, serverName, "--client-ca-file="+host.CA.File,
		"--requestheader-client-ca-file="+filepath.Join(host.Dir, "front-proxy-ca.crt"), "--requestheader-allowed-names=front-proxy")
	replicas := []*replica{primary, told, asking}

	for i, r := range replicas {
		defer repeat(t, 1, func(name string) {
			name = fmt.Sprint(name, "-", i)
			if w, err := s.createOnce(initialization.OptIn(r.admin), name); err == nil && !initialization.IsPending(w) {
				t.Errorf("%s was admitted ungated", name)
			}
		})()
	}

	testkit.Must(t, host.APIServer.Kill())
	defer func() { // for the other tests, if this one fails
		if !host.APIServer.Running() {
			testkit.Must(t, host.APIServer.Start(ctx))
		}
		testkit.Must(t, awaitAvailable(ctx))
	}()
	told.launch(t)
	asking.launch(t)
	for _, r := range []*replica{primary, told} {
		testkit.Eventually(t, func() error {
			_, err := s.createOnce(initialization.OptIn(r.admin), "refused")
			if apierrors.ReasonForError(err) != initialization.ReasonLoadingConfiguration || !apierrors.HasStatusCause(err, initialization.CauseConfigurationFailure) {
				return fmt.Errorf("got %w, want reason %s", err, initialization.ReasonLoadingConfiguration)
			}
			return nil
		})
		if r.Ready(ctx) == nil {
			t.Errorf("%s is ready without its host", r.address)
		}
	}

	testkit.Must(t, host.APIServer.Start(ctx))
	for _, r := range replicas {
		testkit.Eventually(t, func() error { return r.Ready(ctx) })
		testkit.Eventually(t, s.gated(r.admin, true))
	}
	testkit.Eventually(t, s.gated(host.User("alice"), true))
	if visible, err := s.alice.List(ctx, metav1.ListOptions{}); err != nil || len(visible.Items) > 0 {
		t.Errorf("got %v, %v; want nothing visible", visible, err)
	}
	// Its informers have backed off meanwhile, which would only slow the other tests.
	testkit.Must(t, errors.Join(host.ControllerManager.Kill(), host.ControllerManager.Start(ctx)))
}

func TestCRDInstalledLater(t *testing.T) {
	ctx, s := t.Context(), newSpace(t, "stalled")
	_, err := kubectl.Run(ctx, "delete", "crd", "initializerconfigurations.vestibule.dev")
	testkit.Must(t, err)
	r := ownReplica(t, serverName)
	testkit.Must(t, r.Start(ctx))
	testkit.Eventually(t, s.gated(r.admin, false))
	testkit.Eventually(t, s.gated(primary.admin, false))

	testkit.Must(t, applyManifests(ctx))
	s.configure()
	testkit.Eventually(t, s.gated(r.admin, true))
}

// plainBody returns the text of a reply that was not a Status, as the host's proxy sends.
func plainBody(err error) string {
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeUnexpectedServerResponse)
	return cause.Message
}

// crossedGoAway reports whether the host sent a request just as a replica closed their connection.
// The replica never handles it, and the host's proxy keeps no copy of the body to send again.
func crossedGoAway(err error) bool {
	return apierrors.IsServiceUnavailable(err) && strings.Contains(plainBody(err), "graceful shutdown GOAWAY")
}

func TestRollingRestart(t *testing.T) {
	const delay = "--shutdown-delay-duration=1s" // the balancer needs less time than a cluster's endpoints
	ctx, s := t.Context(), newSpace(t, "scan")
	second := ownReplica(t, serverName, delay)
	primary.Args = append(primary.Args, delay)
	testkit.Must(t, second.Start(ctx))
	service.route(primary, second)
	defer func() { // for the other tests: the host must have no connection left to the second
		service.route(primary)
		testkit.Must(t, errors.Join(second.Stop(), awaitAvailable(ctx)))
	}()
	var restarting sync.RWMutex
	s.run(s.account("scan", initializerRole), "scan", func(ctx context.Context, req *runner.Request, w *samplev1.Workload) error {
		if strings.HasPrefix(w.Name, "held") { // so that each shutdown finds a create to interrupt
			restarting.RLock()
			defer restarting.RUnlock()
		}
		return recordCreator(ctx, req, w)
	})

	var mu sync.Mutex
	stored := map[string]types.UID{} // every object that the server said it has
	var interrupted int
	create := func(name string) {
		w, err := s.alice.Create(ctx, workload(name), metav1.CreateOptions{})
		if crossedGoAway(err) { // If the first try had stored anything, this would be a conflict.
			t.Logf("%s is sent again: %s", name, plainBody(err))
			w, err = s.alice.Create(ctx, workload(name), metav1.CreateOptions{})
		}
		mu.Lock()
		defer mu.Unlock()
		if details := storedAs(err); details != nil {
			stored[name] = details.UID
			interrupted++
		} else if err == nil {
			stored[name] = w.UID
		} else {
			t.Errorf("%s: %v %s", name, err, plainBody(err))
		}
	}
	stop := repeat(t, 16, create)
	defer stop()
	awaitProgress := func() {
		count := func() int {
			mu.Lock()
			defer mu.Unlock()
			return len(stored) - interrupted
		}
		want := count() + 50
		testkit.Eventually(t, func() error {
			if got := count(); got < want {
				return fmt.Errorf("%d creates have succeeded, want %d", got, want)
			}
			return nil
		})
	}

	awaitProgress()
	restart := func(r *replica, name string) {
		var held sync.WaitGroup
		defer held.Wait()
		restarting.Lock()
		defer restarting.Unlock()
		held.Go(func() { create(name) })
		s.await(name)
		testkit.Must(t, r.Restart(ctx))
	}
	for i, pair := range [][2]*replica{{primary, second}, {second, primary}} {
		service.route(pair[1])
		restart(pair[0], fmt.Sprint("held", i))
		service.route(primary, second)
		awaitProgress()
	}
	stop()

	t.Logf("%d creates, of which %d were interrupted by a shutdown", len(stored), interrupted)
	if interrupted == 0 {
		t.Error("no shutdown met a held create")
	}
	testkit.Eventually(t, func() error {
		list, err := s.alice.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		finished := map[string]types.UID{}
		for _, w := range list.Items {
			if w.Annotations[creatorAnnotation] != "" {
				finished[w.Name] = w.UID
			}
		}
		for name, uid := range stored {
			if finished[name] != uid {
				return fmt.Errorf("%s was stored with UID %s, but is not visible and initialized", name, uid)
			}
		}
		return nil
	})
}
