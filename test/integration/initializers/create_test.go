package initializers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestCreateWaitsForEachStep(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB)
		next := s.alice.watch(s.path() + "?watch=true")
		create := s.hold("one")

		s.waitsFor("one", stepA, stepB)
		state := s.state("one")
		testkit.Equal(t, "the creator", "alice", state.Creator.Username)
		testkit.Equal(t, "the head", initialization.Step{Name: stepA, TimeoutSeconds: 300, FailurePolicy: "Fail"}, state.Pending[0])
		s.finish(s.ivy, "one", setSpec("replicas", int64(2))).want(http.StatusOK)
		s.waitsFor("one", stepB)
		if s.state("one").Token == state.Token {
			t.Error("the second step has the first one's token")
		}
		testkit.Equal(t, "the list", nil, s.alice.get(s.path()).names())
		revealed := s.finish(s.sam, "one").want(http.StatusOK).object()

		testkit.Equal(t, "the creator's reply", revealed, create.want(http.StatusCreated).object())
		s.waitsFor("one")
		s.alice.delete(s.path("one")).want(http.StatusOK)
		testkit.Equal(t, "the events", []string{"ADDED one", "DELETED one"}, []string{next(), next()})
	})
}

func TestEveryWayToCreateIsGated(t *testing.T) {
	s := newScene(t, workloads, stepA)
	beta := s.as(betaWorkloads)
	mirror := s.manifest("mirror, annotations: {kubernetes.io/config.mirror: x}")
	for name, create := range map[string]held{
		"put":      s.alice.start(http.MethodPut, s.path("put"), jsonType, s.manifest("put")),
		"apply":    s.alice.start(http.MethodPatch, s.path("apply")+"?fieldManager=alice", applyPatch, s.manifest("apply")),
		"beta":     s.alice.start(http.MethodPost, beta.path(), jsonType, beta.manifest("beta")),
		"labelled": s.alice.start(http.MethodPost, s.path(), jsonType, s.manifest("labelled, labels: {vestibule.dev/pending: z.example.com}")),
		"mirror":   s.user("node", "system:nodes").start(http.MethodPost, s.path(), jsonType, mirror),
		"admin":    s.admin.start(http.MethodPost, s.path(), jsonType, s.manifest("admin")),
	} {
		s.awaitStored(name)
		s.waitsFor(name, stepA)
		s.finish(s.ivy, name).want(http.StatusOK)
		testkit.Equal(t, "the name in the reply", name, create.want(http.StatusCreated).object().GetName())
	}
}

func TestCreateWithItsOwnList(t *testing.T) {
	s := newScene(t, workloads, stepA+", timeoutSeconds: 77", stepB+", subjects: [{kind: User, name: sam}]")
	create := func(c client, metadata string) response { return c.post(s.path()+optIn, s.manifest(metadata)) }

	create(s.alice, claim("x")).want(http.StatusForbidden, `"initialize"`, "alice")
	create(s.alice, withAnnotation("x", "{")).want(http.StatusForbidden)
	create(s.ivy, claim("x")).want(http.StatusForbidden, stepB, "User sam")
	create(s.ivy, claim("x", stepA)).want(http.StatusForbidden, stepB)

	create(s.sam, claim("by-subject")).want(http.StatusCreated)
	s.waitsFor("by-subject")
	create(s.admin, claim("by-admin")).want(http.StatusCreated)
	s.waitsFor("by-admin")

	create(s.sam, withAnnotation("own", `{"pending":[{"name":"unconfigured.example.com","timeoutSeconds":9999},{"name":"a.example.com"}],"creator":{"username":"root"}}`)).want(http.StatusAccepted)
	state := s.state("own")
	testkit.Equal(t, "the steps", []initialization.Step{{Name: "unconfigured.example.com", TimeoutSeconds: 300, FailurePolicy: "Fail"}, {Name: stepA, TimeoutSeconds: 77, FailurePolicy: "Fail"}}, state.Pending)
	testkit.Equal(t, "the creator", "sam", state.Creator.Username)
	s.finish(s.ivy, "own").want(http.StatusOK)
	s.finish(s.ivy, "own").want(http.StatusOK)
	s.waitsFor("own") // The reveal does not bring back the step that was left out.
}

func TestCreateWithABadAnnotation(t *testing.T) {
	s := newScene(t, workloads, stepA)
	var many []string
	for i := range initialization.MaxSteps + 1 {
		many = append(many, fmt.Sprintf("s%d.example.com", i))
	}
	for _, test := range []struct {
		metadata string
		code     int
		message  string
	}{
		{withAnnotation("x", `{"pending":`), 422, "must be JSON"},
		{withAnnotation("x", ``), 422, "JSON object"},
		{withAnnotation("x", `null`), 422, "JSON object"},
		{withAnnotation("x", `{}`), 422, `needs "pending"`},
		{withAnnotation("x", `{"pending":["a.example.com"]}`), 422, "cannot be a JSON string"},
		{withAnnotation("x", `{"pending":[],"result":{}}`), 422, "cannot have a result"},
		{withAnnotation("x", `{"pending":[],"token":"old.0"}`), 409, "token"},
		{claim("x", "scan"), 422, "three or more segments"},
		{claim("x", strings.Repeat("a", 60)+".example.com"), 422, "63 characters"},
		{claim("x", stepA, stepA), 422, "twice"},
		{claim("x", many...), 422, "the limit is 32"},
	} {
		s.admin.post(s.path(), s.manifest(test.metadata)).want(test.code, test.message)
	}
	testkit.Equal(t, "what is stored", nil, s.admin.get(s.path()+optIn).names())
}

func TestDryRunReturnsAtOnce(t *testing.T) {
	s := newScene(t, workloads, stepA, stepB)
	reply := s.alice.post(s.path()+"?dryRun=All", s.manifest("one")).want(http.StatusCreated)
	if !strings.Contains(reply.warnings(), stepA+", "+stepB) {
		t.Errorf("the warning does not name the initializers: %q", reply.warnings())
	}
	s.admin.get(s.path("one") + optIn).want(http.StatusNotFound)
}

func TestSecondCreate(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		s.stage("one")
		reply := s.alice.post(s.path(), s.manifest("one")).want(http.StatusConflict, "still initializing", stepA)
		testkit.Equal(t, "the reason", "AlreadyExists", reply.status().Reason)
	})
}

func TestApplyBeforeDuringAndAfter(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB)
		target := s.path("one") + "?fieldManager=same"
		apply := func(c client, query string) response {
			return c.do(http.MethodPatch, target+query, applyPatch, encode(t, s.manifest("one")))
		}
		create := s.alice.start(http.MethodPatch, target, applyPatch, s.manifest("one"))
		s.awaitStored("one")

		for _, rest := range [][]string{{stepA, stepB}, {stepB}} {
			apply(s.alice, "").want(http.StatusForbidden, rest[0])
			apply(s.admin, "").want(http.StatusTooEarly, "still initializing")
			apply(s.ivy, "&includeUninitialized=true").want(http.StatusOK)
			s.waitsFor("one", rest...)
			s.finish(s.ivy, "one").want(http.StatusOK)
		}
		create.want(http.StatusCreated)
		apply(s.alice, "").want(http.StatusOK)
		s.waitsFor("one")
	})
}

func TestNoCreateSlipsPastAnAcknowledgedConfiguration(t *testing.T) {
	s := newScene(t, configMaps)
	for i := range 20 {
		name := fmt.Sprintf("%s-%d", s.namespace, i)
		s.configure(name, stepA)
		s.stage("gated-" + name)
		s.admin.delete(configurations + "/" + name).want(http.StatusOK)
		s.alice.post(s.path()+optIn, s.manifest("free-"+name)).want(http.StatusCreated)
	}
	// What is pending stays so when its configuration goes.
	name := "gated-" + s.namespace + "-0"
	s.alice.merge(s.path(name), `{"data":{"key":"other"}}`).want(http.StatusForbidden)
	s.finish(s.ivy, name).want(http.StatusOK)
	s.waitsFor(name)
}
