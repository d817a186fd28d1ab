package initializers_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestInitializersEditIsNoConflictForTheNextApply(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB)
		apply := func() held {
			return s.alice.start(http.MethodPatch, s.path("one")+"?fieldManager=alice", applyPatch, s.manifest("one"))
		}
		create := apply()
		owners := s.awaitStored("one").GetManagedFields()
		s.finish(s.ivy, "one", setSpec("replicas", int64(3))).want(http.StatusOK)
		if k == widgets {
			s.ivy.merge(s.path("one", "scale"), `{"spec":{"replicas":4}}`).want(http.StatusOK)
		}
		s.finish(s.ivy, "one").want(http.StatusOK)
		testkit.Equal(t, "the managed fields", owners, create.want(http.StatusCreated).object().GetManagedFields())
		apply().want(http.StatusOK)
	})
}

// Both kubectl and package runner leave them out.
func TestPutWithoutManagedFieldsKeepsThem(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB)
		stored := s.stage("one")
		owners := stored.GetManagedFields()
		leaveOut := func(obj *unstructured.Unstructured) { obj.SetManagedFields(nil) }
		s.hook(hook{mutate: func(_ context.Context, a admission.Attributes, obj metav1.Object) error {
			if old, err := meta.Accessor(a.GetOldObject()); len(obj.GetManagedFields()) == 0 || err == nil && len(old.GetManagedFields()) == 0 {
				return errors.New("a plugin sees no managed fields")
			}
			return nil
		}})

		unchanged := stored.DeepCopy()
		leaveOut(unchanged)
		s.alice.put(s.path("one"), unchanged).want(http.StatusOK)
		testkit.Equal(t, "the object after a rewrite", stored, s.read("one"))
		for range 2 {
			s.finish(s.ivy, "one", leaveOut, setSpec("replicas", int64(3))).want(http.StatusOK)
			testkit.Equal(t, "the managed fields", owners, s.read("one").GetManagedFields())
		}
	})
}

func TestApplyThatMeetsAPendingObjectIsToldSo(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		s.stage("one")
		for _, replicas := range []int64{1, 2} { // The second is a conflict between field managers too.
			obj := s.manifest("one")
			setSpec("replicas", replicas)(obj)
			s.admin.do(http.MethodPatch, s.path("one")+"?fieldManager=admin", applyPatch, encode(t, obj)).
				want(http.StatusTooEarly, "still initializing", stepA).because(initialization.CauseUninitialized)
		}
	})
}

func TestPoliciesDoNotSeeTheMarks(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB)
		s.enforce("[object, oldObject].all(o, o == null || !has(o.metadata.annotations) && !has(o.metadata.finalizers) && o.metadata.labels.all(key, key == 'team'))",
			"{}", s.manifest("probe, labels: {other: x}"), "CREATE", "UPDATE")
		create := s.hold("one, labels: {team: x}")
		s.ivy.merge(s.path("one"), fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, initialization.CleanupFinalizerPrefix+stepA)).want(http.StatusOK)
		s.ivy.merge(s.path("one"), `{"metadata":{"labels":{"other":"x"}}}`).want(422, "against the policy")
		s.finish(s.ivy, "one").want(http.StatusOK)
		s.finish(s.ivy, "one").want(http.StatusOK)
		create.want(http.StatusCreated)
	})
}

func TestDryRunsOutputCanBeCreated(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		output := s.alice.post(s.path()+"?dryRun=All", s.manifest("one")).want(http.StatusCreated).object()
		testkit.Equal(t, "the labels and annotations", []map[string]string{nil, nil}, []map[string]string{output.GetLabels(), output.GetAnnotations()})
		s.alice.post(s.path()+optIn, output).want(http.StatusAccepted)
		s.waitsFor("one", stepA)
	})
}

func TestCreateOutlastsTheWait(t *testing.T) {
	t.Parallel()
	server := vestibuletest.Start(t, serverConfig("--initializer-wait=500ms"))
	s := sceneIn(t, server, "patient", workloads, stepA)
	waitEnds := func(r response) {
		t.Helper()
		testkit.Equal(t, "whether client-go would retry", true, r.want(http.StatusGatewayTimeout, stepA).header.Get("Retry-After") != "")
	}

	long := s.alice.start(http.MethodPost, s.path()+"?timeout=5m", jsonType, s.manifest("long"))
	s.awaitStored("long")

	for method, request := range map[string][2]string{
		http.MethodPost:  {s.path(), jsonType},
		http.MethodPut:   {s.path("put"), jsonType},
		http.MethodPatch: {s.path("patch") + "?fieldManager=alice", applyPatch},
	} {
		name := strings.ToLower(method)
		send := func(c client) response { return c.do(method, request[0], request[1], encode(t, s.manifest(name))) }
		waitEnds(send(s.alice))
		before := s.read(name)
		waitEnds(send(s.alice))
		testkit.Equal(t, "the object after a retry", before, s.read(name))
		if r := send(s.user("bob", "system:authenticated")); r.code != http.StatusConflict && r.code != http.StatusForbidden {
			t.Errorf("another user's %s got %d: %s", method, r.code, r.body)
		}
	}
	s.alice.post(s.path(), s.manifest("post, labels: {other: content}")).want(http.StatusConflict, "already exists")

	// The reveal can fall between a reply and its retry.
	s.finish(s.ivy, "post").want(http.StatusOK)
	testkit.Equal(t, "the reply", s.read("post"), s.alice.post(s.path(), s.manifest("post")).want(http.StatusCreated).object())
	s.alice.post(s.path(), s.manifest("post")).want(http.StatusConflict, "already exists")

	// Another process knows the retry by the stored state.
	s.finish(s.ivy, "long").want(http.StatusOK)
	long.want(http.StatusCreated)
	waitEnds(s.alice.post(s.path(), s.manifest("restarted")))
	testkit.Must(t, server.Restart())
	testkit.Until(t, "the retry joins", func() bool { return s.alice.post(s.path(), s.manifest("restarted")).code == http.StatusGatewayTimeout })

	// People take longer than a client should retry.
	s = sceneIn(t, server, "people", workloads, stepA, stepB+", subjects: [{kind: User, name: ivy}]")
	s.alice.post(s.path(), s.manifest("one")).want(http.StatusGatewayTimeout).because(initialization.CauseUninitialized)
}

func TestOneUserCannotTakeEveryPlace(t *testing.T) {
	t.Parallel()
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--max-held-creates=3", "--initializer-wait=2m", "--enable-admission-plugins=ResourceQuota")), "fair", configMaps, stepA)
	quota := "/api/v1/namespaces/fair/resourcequotas"
	s.admin.post(quota, parse(t, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {count/configmaps: 4}}}")).want(http.StatusCreated)
	testkit.Until(t, "the quota is counted", func() bool { return strings.Contains(string(s.admin.get(quota+"/q").body), `"used"`) })
	creates := []held{s.hold("first"), s.hold("second"), s.hold("third")}
	for i := range 3 { // Were these charged, the second would get 403.
		s.alice.post(s.path(), s.manifest(fmt.Sprint("refused-", i))).want(http.StatusTooManyRequests, "--max-held-creates")
	}

	other := s.sam.start(http.MethodPost, s.path(), jsonType, s.manifest("other"))
	testkit.Equal(t, "the reason", metav1.StatusReasonTimeout, creates[2].want(http.StatusGatewayTimeout, "third").status().Reason)
	s.awaitStored("other")
	s.finish(s.ivy, "other").want(http.StatusOK)
	other.want(http.StatusCreated)
	s.waitsFor("third", stepA)
}
