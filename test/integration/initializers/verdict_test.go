package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func rejection(message string) string {
	return fmt.Sprintf(`{"token":"TOKEN","result":{"message":%q}}`, message)
}

func TestStateDoesNotCountTowardTheAnnotations(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB+", failurePolicy: Ignore")
		for _, spare := range []int{1500, 0} {
			create := s.hold("one, annotations: {pad: " + strings.Repeat("x", apivalidation.TotalAnnotationSizeLimitB-len("pad")-spare) + "}")
			s.ivy.merge(s.path("one"), `{"metadata":{"finalizers":["example.com/clean-up"]}}`).want(http.StatusOK)
			s.finish(s.ivy, "one").want(http.StatusOK)
			s.answer(s.ivy, "one", rejection(strings.Repeat("no ", 2000))).want(http.StatusOK)
			create.want(http.StatusForbidden, stepB).because(initialization.CauseRejected)
			s.ivy.merge(s.path("one"), `{"metadata":{"finalizers":null}}`).want(http.StatusOK)
			s.awaitGone("one")
		}
	})
}

func TestNothingBlocksARejection(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA+", failurePolicy: Ignore")
		refuse := func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
			if a.GetOperation() == admission.Update {
				return admission.NewForbidden(a, errNever)
			}
			return nil
		}
		for _, h := range []hook{{mutate: refuse}, {validate: refuse}, {}} {
			s.hook(h)
			create := s.hold("one")
			obj := s.read("one")
			testkit.Must(t, initialization.Reject(obj, stepA, errNever))
			s.ivy.put(s.path("one")+"?dryRun=All", obj).want(http.StatusOK)
			testkit.Equal(t, "the result after a dry run", nil, s.state("one").Result)

			obj.SetLabels(map[string]string{"not a key": ""})
			s.ivy.put(s.path("one"), obj).want(http.StatusOK)
			create.want(http.StatusForbidden, stepA).because(initialization.CauseRejected)
		}
	})
}

func TestOnlySubjectsEditDuringTheirStep(t *testing.T) {
	s := newScene(t, widgets, stepA+", subjects: [{kind: User, name: ivy}]")
	before := s.stage("one")
	for _, query := range []string{"", "?dryRun=All"} {
		s.sam.merge(s.path("one")+query, `{"spec":{"replicas":3}}`).want(http.StatusForbidden, stepA, "User ivy")
		s.sam.merge(s.path("one", "status")+query, `{"status":{"replicas":3}}`).want(http.StatusForbidden, stepA)
		s.sam.merge(s.path("one", "scale")+query, `{"spec":{"replicas":3}}`).want(http.StatusForbidden, stepA)
	}
	testkit.Equal(t, "the object", before, s.read("one"))
	s.ivy.merge(s.path("one", "scale"), `{"spec":{"replicas":3}}`).want(http.StatusOK)

	// Once it has failed, others must be able to drop their finalizers.
	s.ivy.merge(s.path("one"), `{"metadata":{"finalizers":["example.com/clean-up"]}}`).want(http.StatusOK)
	s.answer(s.ivy, "one", rejection("no")).want(http.StatusOK)
	s.sam.merge(s.path("one"), `{"metadata":{"finalizers":null}}`).want(http.StatusOK)
	s.awaitGone("one")
}

func TestCreateCannotBringACleanUpFinalizer(t *testing.T) {
	s := newScene(t, workloads, stepA)
	s.alice.post(s.path()+optIn, s.manifest("one, finalizers: ["+initialization.CleanupFinalizerPrefix+stepA+"]")).want(422, "metadata.finalizers", "initializers")
}

func TestRejectionReadsAsARefusal(t *testing.T) {
	s := newScene(t, workloads, stepA)
	for _, result := range []string{
		`"code":409,"reason":"AlreadyExists"`, `"code":403,"reason":"AlreadyExists"`, `"code":404,"reason":"NotFound"`, `"code":429`, `"code":503`, `"reason":"Timeout"`,
	} {
		create := s.hold("one")
		s.answer(s.ivy, "one", `{"token":"TOKEN","result":{`+result+`}}`).want(http.StatusOK)
		testkit.Equal(t, "the reason for "+result, metav1.StatusReasonForbidden, create.want(http.StatusForbidden).status().Reason)
	}
}

func TestBrokenConditionDeletesNothing(t *testing.T) {
	s := newScene(t, workloads, stepA)
	create := s.hold("one")
	s.configure(s.namespace+"-broken", stepB+`, matchConditions: [{name: broken, expression: "object.spec.missing == 1"}]`)
	s.finish(s.ivy, "one").want(http.StatusServiceUnavailable, stepB)
	testkit.Equal(t, "the result", nil, s.state("one").Result)

	s.admin.delete(configurations + "/" + s.namespace + "-broken").want(http.StatusOK)
	s.finish(s.ivy, "one").want(http.StatusOK)
	create.want(http.StatusCreated)
}

func TestRuleForCreatesBindsTheFinishedObject(t *testing.T) {
	s := newScene(t, kind{"example.com/v1", "Volume", "volumes", "spec: {size: 1}"}, stepA)
	create := s.hold("small")
	s.finish(s.ivy, "small", setSpec("size", int64(10))).want(http.StatusOK)
	create.want(http.StatusCreated)
	s.alice.merge(s.path("small"), `{"spec":{"size":99}}`).want(http.StatusOK)

	create = s.hold("large")
	s.finish(s.ivy, "large", setSpec("size", int64(99))).want(422, "starts at 10")
	s.waitsFor("large", stepA)
	s.finish(s.ivy, "large").want(http.StatusOK)
	create.want(http.StatusCreated)
}

func TestRoomForTheStateIsKept(t *testing.T) {
	s := newScene(t, kind{"example.com/v1", "Volume", "volumes", "spec: {size: 1}"}, stepA)
	const etcdLimit = 1536 << 10
	note := func(size int) func(*unstructured.Unstructured) { return setSpec("note", strings.Repeat("x", size)) }

	full := s.manifest("full")
	note(etcdLimit - 1500)(full)
	testkit.Equal(t, "the code", http.StatusRequestEntityTooLarge, s.alice.post(s.path()+optIn, full).code)

	grown := s.stage("grown")
	note(etcdLimit - 64<<10)(grown) // etcd itself would take it.
	testkit.Equal(t, "the code", http.StatusRequestEntityTooLarge, s.ivy.put(s.path("grown"), grown).code)
	testkit.Equal(t, "the code of the reveal, which needs no room", http.StatusOK, s.finish(s.ivy, "grown", note(etcdLimit-5000)).code)
}

func TestWriteThatChangesNothingNeedsNoPermission(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA+", subjects: [{kind: User, name: ivy}]")
		before := s.stage("one")
		s.hook(hook{mutate: func(_ context.Context, _ admission.Attributes, obj metav1.Object) error {
			obj.SetLabels(map[string]string{"edited": "for a user who may not"})
			return nil
		}})
		s.alice.put(s.path("one"), before).want(http.StatusOK)
		s.alice.merge(s.path("one"), `{}`).want(http.StatusOK)
		testkit.Equal(t, "the object", before, s.read("one"))
	})
}

func TestAddedStepHasThePolicyOfTheEntryThatMatches(t *testing.T) {
	const added = "twice.example.com"
	s := newScene(t, workloads, stepA)
	s.stage("one, labels: {tier: production}")
	s.configure(s.namespace+"-1", added+", failurePolicy: Ignore, objectSelector: {matchLabels: {tier: test}}")
	s.configure(s.namespace+"-2", added+", timeoutSeconds: 77, objectSelector: {matchLabels: {tier: production}}")
	s.answer(s.ivy, "one", list(added)).want(http.StatusOK)
	testkit.Equal(t, "the step", initialization.Step{Name: added, TimeoutSeconds: 77, FailurePolicy: "Fail"}, s.state("one").Pending[0])
}
