package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// on returns the scene as another server has it, once that serves it.
func (c *checked) on(server *vestibuletest.Server) *checked {
	s := c.scene.on(server)
	other := &checked{s, s.user("bob", "sre"), s.user("carol", "sre")}
	testkit.Until(c.t, "the replica serves the scene", func() bool { return other.bob.get(other.path()).code == http.StatusOK })
	return other
}

func TestChangeCrossesReplicasAndOutlivesThem(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	config := serverConfig(etcd.flag, "--initializer-wait=2m")
	one := withChecks(sceneIn(t, vestibuletest.Start(t, config), "crossing", widgets), bySRE+", approvals: 2")
	two := one.on(vestibuletest.Start(t, serverConfig(etcd.flag, "--watch-cache=false")))

	patch := one.patch(replicas(2))
	two.try(two.ivy, replicas(3)).want(http.StatusForbidden, `"alice"`)
	two.pass(two.bob, "one", approval).want(http.StatusCreated)
	two.pass(two.carol, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusOK)
	two.hasReplicas(2)

	patch = one.patch(replicas(3))
	two.pass(two.bob, "one", approval).want(http.StatusCreated)
	review := two.review("one", approval)
	testkit.Must(t, two.server.Stop())
	testkit.Must(t, one.server.Stop())
	patch.want(http.StatusGatewayTimeout, "send it again").because(initialization.CauseStaged)

	three := one.on(vestibuletest.Start(t, config))
	testkit.Equal(t, "the review", review, three.review("one", approval))
	three.pass(three.carol, "one", approval).want(http.StatusCreated)
	three.hasReplicas(2)
	three.try(three.alice, replicas(3)).want(http.StatusOK)
	testkit.Equal(t, "the approvers", []string{"bob", "carol"}, three.record("one", approval).By)
}

// withinALease receives what would come in any case once a lease, which has just begun, runs out.
func withinALease[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	began, value := time.Now(), testkit.Receive(t, from)
	if waited := time.Since(began); waited > rules.LeaseTime*2/3 {
		t.Errorf("it took %v, and so has waited for the lease to run out", waited)
	}
	return value
}

func TestOneReplicaCallsAWebhookAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	calls, answers := make(chan types.UID, 100), make(chan struct{})
	webhook := serveWebhook(t, admitWith(func(ctx context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		calls <- request.UID
		select {
		case <-answers:
		case <-ctx.Done():
		}
		return admissionv1.AdmissionResponse{Allowed: true}
	}))
	config := serverConfig(newStore(t).flag, "--initializer-wait=2m")
	one := withChecks(sceneIn(t, vestibuletest.Start(t, config), "callers", workloads), scan+webhook)
	one.try(one.alice, replicas(2)).want(http.StatusGatewayTimeout)
	uid := testkit.Receive(t, calls)

	two := one.on(vestibuletest.Start(t, config))
	testkit.Must(t, one.server.Stop())
	testkit.Equal(t, "the uid of the second call", uid, withinALease(t, calls))
	answers <- struct{}{}
	two.alice.merge(two.path("one"), replicas(2)).want(http.StatusOK)

	three := two.on(vestibuletest.Start(t, config))
	for i, c := range []*checked{two, three, two, three} {
		patch := c.patch(replicas(3 + i))
		testkit.Equal(t, "the uid of the call", c.review("one", scan).UID, testkit.Receive(t, calls))
		answers <- struct{}{}
		patch.want(http.StatusOK)
	}
	testkit.Equal(t, "further calls", 0, len(calls))
}

// edit changes a stored widget behind the servers' backs.
func (e store) edit(s *scene, name string, edit func(*unstructured.Unstructured)) {
	obj := response{t: e.t, body: []byte(e.raw(s, name))}.object()
	edit(obj)
	_, err := e.client.Put(e.t.Context(), widgetKey(s, name), string(encode(e.t, obj)))
	testkit.Must(e.t, err)
}

func TestStoredChanges(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	c := withChecks(sceneIn(t, vestibuletest.Start(t, serverConfig(etcd.flag)), "stored-changes", widgets))
	for _, name := range []string{"labelled", "summarized", "full"} {
		c.alice.post(c.path(), c.manifest(name)).want(http.StatusCreated)
	}
	stale := c.read("summarized")
	c.check(bySRE + ", timeoutSeconds: 86400, failurePolicy: Ignore")
	c.alice.merge(c.path("full")+optIn, replicas(2)).want(http.StatusGatewayTimeout)
	testkit.Must(t, c.server.Stop())

	// An earlier release let a client store all of these.
	forged := map[string]string{
		initialization.Staged: fmt.Sprintf(`{"id":"forged","requester":"ivy","deadline":"2099-01-01T00:00:00Z","outcome":"Passed","since":"1","checks":[{"name":%q,"verdict":"Passed"}]}`, approval),
	}
	for _, name := range []string{"one", "summarized", "labelled"} {
		etcd.edit(c.scene, name, func(obj *unstructured.Unstructured) {
			if obj.SetAnnotations(forged); name == "labelled" {
				obj.SetLabels(map[string]string{initialization.Staged: "true", initialization.CheckLabelPrefix + approval: "true", "app": "web"})
			}
		})
	}
	// Its check is overdue, and etcd has no room for the verdict.
	etcd.edit(c.scene, "full", func(obj *unstructured.Unstructured) {
		annotations := obj.GetAnnotations()
		for key, text := range annotations {
			annotations[key] = regexp.MustCompile(`"deadline":"[^"]*"`).ReplaceAllString(text, fmt.Sprintf(`"deadline":%q`, time.Now().Format(time.RFC3339)))
		}
		obj.SetAnnotations(annotations)
		annotations["pad"] = strings.Repeat("x", 1536<<10-len(encode(t, obj))-200)
		obj.SetAnnotations(annotations)
	})

	c = c.on(vestibuletest.Start(t, serverConfig(etcd.flag)))
	testkit.Until(t, "the labels are gone", func() bool { return len(c.read("labelled").GetLabels()) == 1 && len(c.read("full").GetLabels()) == 0 })
	testkit.Equal(t, "the annotations", nil, c.read("labelled").GetAnnotations())
	testkit.Equal(t, "the replicas of the object without room", 1, replicasOf(c.read("full")))
	c.awaitEvent("full", "Withdrawn", "does not fit")

	stale.SetLabels(map[string]string{"lost": "update"})
	c.alice.put(c.path("summarized"), stale).want(http.StatusConflict)

	c.bob.get(c.reviewPath("one", approval)).want(http.StatusNotFound)
	c.ivy.delete(c.reviewPath("one", "")).want(http.StatusNotFound)
	c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout, "0 of 1")
	testkit.Equal(t, "the requester", "alice", c.change().Requester)
	c.hasReplicas(1)
}
