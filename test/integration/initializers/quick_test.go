package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

const quick = ", sideEffects: None"

// hooked serves the webhooks of a test's steps. An object's name tells each what to do: with "b-stalls", b waits
// for release, and with "b-rejects" it rejects. Otherwise an initializer doubles the replicas, and adds its place in the list.
type hooked struct {
	t       *testing.T
	release chan struct{}

	mu    sync.Mutex
	calls map[string]string
}

func newHooked(t *testing.T) *hooked {
	return &hooked{t: t, release: make(chan struct{}), calls: map[string]string{}}
}

func (h *hooked) step(name string, edits bool) string {
	letter := name[:1]
	return name + serveWebhook(h.t, admitWith(func(ctx context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		h.mu.Lock()
		h.calls[request.Name] += letter
		h.mu.Unlock()
		if strings.Contains(request.Name, letter+"-stalls") {
			select {
			case <-h.release:
			case <-ctx.Done():
			}
		}
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON(request.Object.Raw); err != nil || strings.Contains(request.Name, letter+"-rejects") || !edits && replicasOf(obj) == 13 {
			return admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "unlucky"}}
		}
		if !edits {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op":"replace","path":"/spec/replicas","value":%d}]`, 2*replicasOf(obj)+int64(letter[0]-'a'))}
	}))
}

func (h *hooked) called(name, want string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	testkit.Equal(h.t, "the calls for "+name, want, h.calls[name])
}

// inTime creates objects without waiting until the steps of one are done in time, which on a busy machine the first's may not be.
func (s *scene) inTime(prefix string) (name string, r response) {
	s.t.Helper()
	n := 0
	testkit.Until(s.t, "a create is done in one request", func() bool {
		n++
		name = fmt.Sprint(prefix, "-", n)
		r = s.alice.post(s.path()+optIn, s.manifest(name))
		return r.code != http.StatusAccepted
	})
	return name, r
}

func TestQuickInitializersCostOneWrite(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		h := newHooked(t)
		s := newScene(t, k, h.step(stepA, true)+quick, h.step(stepB, true)+quick, h.step(stepC, true)+quick)
		name, r := s.inTime("fine")
		created := r.want(http.StatusCreated).object()
		testkit.Equal(t, "the replicas", 12, replicasOf(created))
		testkit.Equal(t, "what is stored", created, s.read(name))
		s.waitsFor(name)
		h.called(name, "abc")

		name, r = s.inTime("b-rejects")
		r.want(http.StatusForbidden, stepB, "unlucky").because(initialization.CauseRejected)
		s.admin.get(s.path(name) + optIn).want(http.StatusNotFound)
		s.awaitEvent(name, "Rejected", "unlucky")
		h.called(name, "ab")

		s.alice.post(s.path()+"?dryRun=All", s.manifest("dry")).want(http.StatusCreated)
		h.called("dry", "")
	})
}

func TestQuickInitializerThatOverrunsIsCalledOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		h := newHooked(t)
		s := newScene(t, k, h.step(stepA, true)+quick, h.step(stepB, true)+quick, h.step(stepC, true)+quick)
		first, second, doomed := s.hold("a-stalls"), s.hold("b-stalls"), s.hold("b-stalls-c-rejects")
		testkit.Equal(t, "the list", nil, s.alice.get(s.path()).names())
		close(h.release)
		testkit.Equal(t, "the replicas", 12, replicasOf(first.want(http.StatusCreated).object()))
		testkit.Equal(t, "the replicas", 12, replicasOf(second.want(http.StatusCreated).object()))
		doomed.want(http.StatusForbidden, stepC, "unlucky").because(initialization.CauseRejected)
		for _, name := range []string{"a-stalls", "b-stalls", "b-stalls-c-rejects"} {
			h.called(name, "abc")
		}
	})
}

func TestOnlyTheHeadOfTheListIsQuick(t *testing.T) {
	h := newHooked(t)
	s := newScene(t, workloads, h.step(stepA, true)+quick, stepB, h.step(stepC, true)+quick)
	create := s.hold("one")
	testkit.Until(t, "the first is done", func() bool { return s.state("one").Head() == stepB })
	h.called("one", "a")
	s.finish(s.ivy, "one").want(http.StatusOK)
	testkit.Equal(t, "the replicas", 6, replicasOf(create.want(http.StatusCreated).object()))
}

func TestAdjacentWebhooksShareAWrite(t *testing.T) {
	h := newHooked(t)
	s := newScene(t, workloads, h.step(stepA, true), h.step(stepB, true), h.step(stepC, true))
	n := 0
	testkit.Until(t, "three steps have made one edit", func() bool {
		n++
		created := s.alice.post(s.path(), s.manifest(fmt.Sprint("one-", n))).want(http.StatusCreated).object()
		testkit.Equal(t, "the replicas", 12, replicasOf(created))
		h.called(created.GetName(), "abc")
		return created.GetGeneration() == 2
	})
	s.alice.post(s.path(), s.manifest("c-rejects")).want(http.StatusForbidden, stepC).because(initialization.CauseRejected)
	h.called("c-rejects", "abc")
}

func TestQuickEditIsAdmittedAsACreate(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		h := newHooked(t)
		s := newScene(t, k, h.step(stepA, true)+quick)
		s.hook(hook{validate: func(_ context.Context, a admission.Attributes, obj metav1.Object) error {
			if a.GetOperation() == admission.Create && a.GetUserInfo().GetName() == "alice" && obj.GetGeneration() > 1 {
				return admission.NewForbidden(a, fmt.Errorf("alice may not have the edit"))
			}
			return nil
		}})
		name, r := s.inTime("one")
		r.want(http.StatusForbidden, "alice may not").because(initialization.CauseDenied)
		s.admin.get(s.path(name) + optIn).want(http.StatusNotFound)
	})
}

// The handler sends an object that etcd finds too large to the store again, without its managed fields.
func TestQuickEditOfALargeObjectIsMadeOnce(t *testing.T) {
	h := newHooked(t)
	s := newScene(t, workloads, h.step(stepA, true)+quick)
	n := 0
	testkit.Until(t, "the step is done in time, since the object is too large to be pending", func() bool {
		n++
		large := s.manifest(fmt.Sprint("large-", n))
		large.SetManagedFields([]metav1.ManagedFieldsEntry{{
			Manager: "earlier", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: workloads.apiVersion, FieldsType: "FieldsV1",
			FieldsV1: metav1.NewFieldsV1(`{"f:` + strings.Repeat("x", 1600<<10) + `":{}}`),
		}})
		r := s.alice.post(s.path(), large)
		if r.code == http.StatusRequestEntityTooLarge {
			return false
		}
		testkit.Equal(t, "the replicas", 2, replicasOf(r.want(http.StatusCreated).object()))
		return true
	})
}

func TestQuickStepsAreChargedToQuota(t *testing.T) {
	t.Parallel()
	config := serverConfig("--initializer-wait=2m")
	config.Admission = sample.ConfigureAdmission
	s, h := sceneIn(t, vestibuletest.Start(t, config), "quota", workloads), newHooked(t)
	quotas := "/api/v1/namespaces/quota/resourcequotas"
	used := func() string {
		pods, _, _ := unstructured.NestedString(s.admin.get(quotas+"/q").object().Object, "status", "used", "pods")
		return pods
	}
	s.admin.post(quotas, parse(t, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 3}}}")).want(http.StatusCreated)
	testkit.Until(t, "admission has the count", func() bool {
		large := s.manifest("large")
		setSpec("replicas", int64(4))(large)
		return strings.Contains(string(s.alice.post(s.path()+"?dryRun=All", large).body), "exceeded quota")
	})
	s.configure("quota", h.step(stepA, true)+quick+", timeoutSeconds: 3")
	s.alice.post(s.path(), s.manifest("one")).want(http.StatusCreated)
	testkit.Equal(t, "the pods in use", "2", used())
	// It fits as it is sent, but not with the edit.
	s.alice.post(s.path(), s.manifest("two")).want(http.StatusGatewayTimeout, "exceeded quota")
	testkit.Equal(t, "the list", []string{"one"}, s.alice.get(s.path()).names())
}

func TestQuickChecksCostOneWrite(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		h := newHooked(t)
		c := newChecked(t, k, h.step(stepA, false)+quick, h.step(stepB, false)+quick)
		name, r := c.inTime("fine")
		r.want(http.StatusCreated)
		testkit.Equal(t, "the record", initialization.Record{Requester: "alice"}, c.record(name, stepB))

		name, r = c.inTime("b-rejects")
		r.want(http.StatusForbidden, stepB, "unlucky").because(initialization.CauseCheckRejected)
		c.admin.get(c.path(name) + optIn).want(http.StatusNotFound)
		c.awaitEvent(name, "Rejected", "unlucky")

		n := 20
		testkit.Until(t, "an update is done in one request", func() bool { n++; return c.try(c.bob, replicas(n)).code == http.StatusOK })
		c.hasReplicas(int64(n))
		testkit.Equal(t, "the change", nil, c.change())
		testkit.Equal(t, "the record", initialization.Record{Requester: "bob"}, c.record("one", stepA))

		c.alice.merge(c.path("one"), replicas(13)).want(http.StatusForbidden, "unlucky").because(initialization.CauseCheckRejected)
		c.hasReplicas(int64(n))
		c.awaitEvent("one", "Rejected", "unlucky")
	})
}

func TestQuickCheckThatOverrunsIsCalledOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		h := newHooked(t)
		s := newScene(t, k)
		s.alice.post(s.path(), s.manifest("a-stalls-live")).want(http.StatusCreated)
		c := withChecks(s, h.step(stepA, false)+quick)
		create := c.hold("a-stalls")
		c.alice.merge(c.path("a-stalls-live")+optIn, replicas(2)).want(http.StatusGatewayTimeout, stepA)
		testkit.Equal(t, "the live replicas", 1, replicasOf(c.read("a-stalls-live")))
		close(h.release)
		create.want(http.StatusCreated)
		c.alice.merge(c.path("a-stalls-live"), replicas(2)).want(http.StatusOK)
		h.called("a-stalls", "a")
		h.called("a-stalls-live", "a")
	})
}

func TestQuickCallEndsWithItsFailedWrite(t *testing.T) {
	for _, list := range []string{"initializers", "checks"} {
		t.Run(list, func(t *testing.T) {
			called, ended := make(chan struct{}, 1000), make(chan struct{}, 1000)
			stalls := stepA + quick + serveWebhook(t, admitWith(func(ctx context.Context, _ *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				called <- struct{}{}
				<-ctx.Done()
				ended <- struct{}{}
				return admissionv1.AdmissionResponse{}
			}))
			c := newChecked(t, workloads)
			if list == "checks" {
				c.check(stalls)
			} else {
				c.configure(c.namespace, stalls)
			}
			testkit.Until(t, "a call has arrived before its write failed", func() bool {
				c.alice.post(c.path(), c.manifest("one")).want(http.StatusConflict)
				return len(called) > 0
			})
			withinALease(t, ended)
		})
	}
}

func TestQuickCheckBesideAPerson(t *testing.T) {
	h := newHooked(t)
	c := newChecked(t, workloads, h.step(stepA, false)+quick, bySRE+quick)
	update := c.patch(replicas(2))
	c.hasReplicas(1)
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	update.want(http.StatusOK)
	h.called("one", "a")
}

func TestQuickChangeReplacesItsSendersStagedOne(t *testing.T) {
	h := newHooked(t)
	c := newChecked(t, workloads, h.step(stepA, false)+quick, bySRE+", matchConditions: [{name: many, expression: 'object.spec.replicas > 5'}]")
	first := c.patch(replicas(9))
	c.carol.merge(c.path("one"), replicas(3)).want(http.StatusForbidden, "is staged")
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusOK)
	first.want(http.StatusForbidden).because(initialization.CauseSuperseded)
	c.hasReplicas(2)
}

func TestQuickCheckSeesWhatQuickInitializersMade(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		h := newHooked(t)
		c := newChecked(t, k, h.step(stepC, false)+quick)
		c.configure(c.namespace, h.step(stepB, true)+quick)
		name, r := c.inTime("fine")
		r.want(http.StatusCreated)
		h.called(name, "bc")
		testkit.Equal(t, "the record", initialization.Record{Requester: "alice"}, c.record(name, stepC))

		six := c.manifest("six")
		setSpec("replicas", int64(6))(six)
		c.alice.post(c.path(), six).want(http.StatusForbidden, stepC, "unlucky").because(initialization.CauseCheckRejected)
		c.awaitGone("six")
	})
}
