package initializers_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestQuotaIsChargedWhenAChangeTakesEffect(t *testing.T) {
	t.Parallel()
	config := serverConfig("--initializer-wait=2m")
	config.Admission = sample.ConfigureAdmission
	server := vestibuletest.Start(t, config)
	for namespace, parts := range map[string][]string{"resource": {"one"}, "scale": {"one", "scale"}} {
		c := withChecks(sceneIn(t, server, namespace, workloads), bySRE)
		quotas, path := "/api/v1/namespaces/"+namespace+"/resourcequotas", c.path(parts...)
		quota := func() *unstructured.Unstructured { return c.admin.get(quotas + "/q").want(http.StatusOK).object() }
		used := func() string {
			pods, _, _ := unstructured.NestedString(quota().Object, "status", "used", "pods")
			return pods
		}
		awaitRefusal := func(n int) {
			testkit.Until(t, "admission knows the quota", func() bool { return c.alice.merge(path+"?dryRun=All", replicas(n)).code == http.StatusForbidden })
		}
		c.admin.post(quotas, parse(t, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 4}}}")).want(http.StatusCreated)
		testkit.Until(t, "the quota is counted", func() bool { return used() == "1" })
		testkit.Until(t, "admission has the count", func() bool { return c.alice.merge(path+"?dryRun=All", replicas(4)).code == http.StatusOK })
		awaitRefusal(5)

		c.alice.merge(path, replicas(5)).want(http.StatusForbidden, "exceeded quota")
		testkit.Equal(t, "the change that would not fit", nil, c.change())

		before := quota()
		patch := c.send(c.alice, http.MethodPatch, path, mergePatch, replicas(3))
		c.ivy.merge(path+optIn, replicas(3)).want(http.StatusGatewayTimeout)
		testkit.Equal(t, "the quota while the change is staged", before, quota())
		c.pass(c.bob, "one", approval).want(http.StatusCreated)
		patch.want(http.StatusOK) // A second charge would not fit.
		testkit.Equal(t, "the pods in use", "3", used())

		// Nothing was set aside, so the room may be gone by the time of the pass.
		patch = c.send(c.alice, http.MethodPatch, path, mergePatch, replicas(4))
		c.admin.merge(quotas+"/q", `{"spec":{"hard":{"pods":"3"}}}`).want(http.StatusOK)
		awaitRefusal(4)
		c.pass(c.bob, "one", approval).want(http.StatusCreated)
		patch.want(http.StatusForbidden, "exceeded quota")
		c.hasReplicas(3)
	}
}

func TestChangeIsStagedThoughItsRequestCannotWait(t *testing.T) {
	t.Parallel()
	c := withChecks(sceneIn(t, vestibuletest.Start(t, serverConfig("--max-held-creates=1", "--initializer-wait=2m")), "no-place", widgets), bySRE)
	create := c.hold("two")
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusGatewayTimeout, "send it again").because(initialization.CauseStaged)
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusOK) // This takes no place.

	c.pass(c.bob, "two", approval).want(http.StatusCreated)
	create.want(http.StatusCreated)
	for n := 3; n < 9; n++ { // Each gives its place back.
		patch := c.patch(replicas(n))
		c.pass(c.bob, "one", approval).want(http.StatusCreated)
		patch.want(http.StatusOK)
	}
}

func TestClientGoWaitsOutASlowScan(t *testing.T) {
	t.Parallel()
	var calls, refusals atomic.Int32
	release := make(chan struct{})
	webhook := serveWebhook(t, admitWith(func(ctx context.Context, _ *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		calls.Add(1)
		select {
		case <-release:
		case <-ctx.Done():
		}
		return admissionv1.AdmissionResponse{Allowed: true}
	}))
	c := withChecks(sceneIn(t, vestibuletest.Start(t, serverConfig("--initializer-wait=1s")), "slow-scan", widgets), scan+webhook)
	config := c.server.User("alice")
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return observedTransport{next, func(code int) {
			if code == http.StatusGatewayTimeout && refusals.Add(1) == 2 {
				close(release)
			}
		}}
	})
	client := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}).Namespace(c.namespace)

	obj := c.read("one") // Its resourceVersion is from before the marks, at every retry.
	setSpec("replicas", int64(2))(obj)
	_, err := client.Update(t.Context(), obj, metav1.UpdateOptions{})
	testkit.Must(t, err)
	c.hasReplicas(2)
	testkit.Equal(t, "calls of the webhook", 1, calls.Load())

	c.check(scan+webhook, bySRE) // A person may take hours, so the client is told at once.
	refusals.Store(10)
	_, err = client.Patch(t.Context(), "one", types.MergePatchType, []byte(replicas(3)), metav1.PatchOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusGatewayTimeout, "Group sre"))
	testkit.Equal(t, "requests", 1, refusals.Load()-10)
}

type observedTransport struct {
	next    http.RoundTripper
	observe func(code int)
}

func (o observedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := o.next.RoundTrip(req)
	if err == nil {
		o.observe(reply.StatusCode)
	}
	return reply, err
}

func TestPolicyAgainstOurMarksBlocksNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE)
		c.enforce(`object.metadata.?labels.orValue({}).all(key, key == "app") && !object.metadata.?annotations["vestibule.dev/staged"].hasValue()`, "{}",
			c.manifest("probe, labels: {other: x}"), "CREATE", "UPDATE")
		create := c.hold("two")
		c.pass(c.bob, "two", approval).want(http.StatusCreated)
		create.want(http.StatusCreated)

		patch := c.patch(replicas(2))
		c.try(c.ivy, `{"metadata":{"labels":{"app":"web"}}}`).want(http.StatusOK)
		c.pass(c.bob, "one", approval).want(http.StatusCreated)
		patch.want(http.StatusOK)
	})
}

// A policy that allows only the labels and annotations that it lists does not know of the record either.
func TestPolicyAgainstOurRecordBlocksNothing(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.enforce(`object.metadata.?annotations.orValue({}).all(key, key == "note")`, "{}", c.manifest("probe, annotations: {other: x}"), "CREATE", "UPDATE")
	create := c.hold("two")
	c.pass(c.bob, "two", approval).want(http.StatusCreated)
	create.want(http.StatusCreated)
	c.alice.merge(c.path("two"), `{"metadata":{"annotations":{"note":"x"}}}`).want(http.StatusOK)
}

func TestPolicyAgainstAllUpdatesBlocksNoBookkeeping(t *testing.T) {
	webhook := serveWebhook(t, admitWith(func(context.Context, *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Allowed: true}
	}))
	c := newChecked(t, workloads, bySRE, scan+webhook)
	patch := c.patch(replicas(2))
	c.enforce(`oldObject == null && object.metadata.name != "probe"`, "{}", c.manifest("probe"), "CREATE", "UPDATE")

	create := c.hold("two")
	c.pass(c.bob, "two", approval).want(http.StatusCreated)
	create.want(http.StatusCreated)

	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusUnprocessableEntity, "against the policy") // The change itself is no bookkeeping.
	c.ivy.delete(c.reviewPath("one", "")).want(http.StatusOK)
	testkit.Equal(t, "the labels", nil, c.read("one").GetLabels())
	c.hasReplicas(1)
}

func TestOurMarksDoNotDecideWhatACheckMatches(t *testing.T) {
	for name, selection := range map[string]string{
		"condition": `matchConditions: [{name: unowned, expression: "!has(object.metadata.labels)"}]`,
		"selector":  "objectSelector: {matchExpressions: [{key: vestibule.dev/staged, operator: DoesNotExist}]}",
		"record":    `matchConditions: [{name: plain, expression: "!has(object.metadata.annotations)"}]`,
	} {
		t.Run(name, func(t *testing.T) {
			c := newChecked(t, workloads, bySRE+", "+selection)
			for range 2 {
				c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout)
			}
			c.pass(c.bob, "one", approval).want(http.StatusCreated)
			c.try(c.alice, replicas(2)).want(http.StatusOK)
			c.try(c.alice, replicas(3)).want(http.StatusGatewayTimeout)
		})
	}
}
