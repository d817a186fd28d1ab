//go:build e2e

package aggregated

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
)

// throttled counts the 429s that a client gets, which its own retries would hide.
type throttled struct{ count atomic.Int64 }

func (c *throttled) on(config *rest.Config) *rest.Config {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(req)
			if err == nil && resp.StatusCode == http.StatusTooManyRequests {
				c.count.Add(1)
			}
			return resp, err
		})
	})
	return config
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// flood sends n held requests at once. The initializer answers none until it has found hold of them pending
// and an unrelated user has been served meanwhile. Each must return its finished object: if a busy machine
// outlasts one hold, client-go's retry joins the pending create.
func flood(t *testing.T, n, hold int, send func(client workloadClient, w *samplev1.Workload) (*samplev1.Workload, error)) {
	ctx, s := t.Context(), newSpace(t, "scan")
	var others throttled
	_, err := kubectl.Run(ctx, "create", "rolebinding", "bob", "-n", s.name, "--clusterrole=vestibule:workload-viewer", "--user=bob")
	testkit.Must(t, err)
	bob := others.on(host.User("bob"))
	bobOnHost, bobOnServer := kubernetes.NewForConfigOrDie(bob).Discovery().RESTClient(), workloads(bob, s.name)
	useCluster := func() error {
		_, err := bobOnServer.List(ctx, metav1.ListOptions{Limit: 1})
		return errors.Join(err, bobOnHost.Get().AbsPath("/api/v1").Do(ctx).Error())
	}
	testkit.Eventually(t, useCluster)
	initializer := others.on(s.account("scan", initializerRole))

	var requests, bystander sync.WaitGroup
	var failed, returned atomic.Int64
	started := time.Now()
	for i := range n {
		requests.Go(func() {
			name := fmt.Sprintf("w%d", i)
			w, err := send(s.alice, workload(name))
			returned.Add(1)
			if (err != nil || w.Annotations[creatorAnnotation] == "") && failed.Add(1) <= 3 {
				t.Errorf("request %d did not return a finished object: %v", i, err)
			}
		})
	}
	defer requests.Wait()
	busy, done := context.WithCancel(ctx)
	defer bystander.Wait()
	defer done()
	bystander.Go(func() {
		wait.UntilWithContext(busy, func(context.Context) {
			if err := useCluster(); err != nil {
				t.Errorf("an unrelated user got %v", err)
			}
		}, 200*time.Millisecond)
	})

	counting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pending := sets.New[string]()
	source := cache.NewListWatchFromClient(restClient(initialization.OptIn(host.Admin())), workloadResource.Resource, s.name, fields.Everything())
	if _, err := watchtools.UntilWithSync(counting, source, &samplev1.Workload{}, nil, func(event watch.Event) (bool, error) {
		if w := event.Object.(*samplev1.Workload); initialization.IsPending(w) {
			pending.Insert(w.Name)
		}
		return pending.Len() >= hold, nil
	}); err != nil {
		t.Fatalf("only %d requests were held, want %d: %v", pending.Len(), hold, err)
	}
	t.Logf("%d were held after %v", hold, time.Since(started).Round(time.Millisecond))
	testkit.Must(t, useCluster())
	if early := returned.Load(); early > 0 {
		t.Errorf("%d requests returned before the initializer had started", early)
	}
	s.run(initializer, "scan", recordCreator, runner.WithConcurrency(32))

	requests.Wait()
	t.Logf("all %d had returned after %v", n, time.Since(started).Round(time.Millisecond))
	if failed.Load() > 0 || others.count.Load() > 0 {
		t.Errorf("%d requests failed; the initializer and the unrelated user got %d 429s", failed.Load(), others.count.Load())
	}
}

func TestManyHeldCreates(t *testing.T) {
	flood(t, 2000, 2000, func(client workloadClient, w *samplev1.Workload) (*samplev1.Workload, error) {
		return client.Create(t.Context(), w, metav1.CreateOptions{})
	})
}

func TestManyHeldApplies(t *testing.T) {
	// Their priority level has some 70 seats on a host with the default limits. The rest queue.
	flood(t, 500, 60, func(client workloadClient, w *samplev1.Workload) (*samplev1.Workload, error) {
		manifest, err := json.Marshal(w)
		if err != nil {
			return nil, err
		}
		return client.Patch(t.Context(), w.Name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "test"})
	})
}
