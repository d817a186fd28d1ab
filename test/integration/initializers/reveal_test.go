package initializers_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

var errNever = errors.New("never")

// enforce adds a CEL policy on the operations in the scene's namespace, and waits until it refuses the probe.
func (s *scene) enforce(expression, objectSelector string, probe *unstructured.Unstructured, operations ...string) {
	s.t.Helper()
	const group = "admissionregistration.k8s.io/v1"
	s.admin.post("/apis/"+group+"/validatingadmissionpolicies", parse(s.t, fmt.Sprintf(`
apiVersion: %s
kind: ValidatingAdmissionPolicy
metadata: {name: %s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%s], operations: [%[6]s]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
    objectSelector: %[4]s
  validations: [{expression: %[5]q, message: against the policy}]`, group, s.namespace, s.kind.resource, objectSelector, expression, strings.Join(operations, ", ")))).want(http.StatusCreated)
	s.admin.post("/apis/"+group+"/validatingadmissionpolicybindings", parse(s.t, fmt.Sprintf(
		"{apiVersion: %s, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s}, spec: {policyName: %[2]s, validationActions: [Deny]}}",
		group, s.namespace))).want(http.StatusCreated)
	testkit.Until(s.t, "the policy is in force", func() bool { return s.admin.post(s.path()+"?dryRun=All", probe).code == http.StatusUnprocessableEntity })
}

func TestPolicyCannotBeDodgedThroughAnInitializer(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		tooMany, probe := setSpec("replicas", int64(99)), s.manifest("probe")
		tooMany(probe)
		s.enforce("object.spec.replicas <= 10", "{}", probe, "CREATE")
		next := s.alice.watch(s.path() + "?watch=true")
		create := s.hold("one")

		dry := s.read("one")
		tooMany(dry)
		testkit.Must(t, initialization.Complete(dry, stepA))
		s.ivy.put(s.path("one")+"?dryRun=All", dry).want(422, "against the policy")
		testkit.Equal(t, "the result after a dry run", nil, s.state("one").Result)

		s.finish(s.ivy, "one", tooMany).want(422, "against the policy").because(initialization.CauseDenied)
		create.want(422, "against the policy").because(initialization.CauseDenied)
		s.admin.post(s.path(), s.manifest(claim("two"))).want(http.StatusCreated)
		testkit.Equal(t, "the first event", "ADDED two", next())
	})
}

func TestPolicyCanAwaitAnInitializersOutput(t *testing.T) {
	s := newScene(t, workloads, stepA+", timeoutSeconds: 5, failurePolicy: Ignore, objectSelector: {matchLabels: {slow: 'yes'}}",
		stepB+", objectSelector: {matchLabels: {slow: 'no'}}")
	s.enforce("has(object.spec.class)", "{matchExpressions: [{key: vestibule.dev/pending, operator: DoesNotExist}]}", s.manifest("probe"), "CREATE")

	create := s.hold("classed, labels: {slow: 'no'}")
	s.finish(s.ivy, "classed", setSpec("class", "gold")).want(http.StatusOK)
	create.want(http.StatusCreated)
	// A skip is checked like any other reveal.
	s.alice.post(s.path(), s.manifest("skipped, labels: {slow: 'yes'}")).want(422, "against the policy").because(initialization.CauseDenied)
}

func TestRevealIsACreateByTheCreator(t *testing.T) {
	t.Parallel()
	for _, kinds := range [][2]kind{{workloads, betaWorkloads}, {widgets, widgetsV2}} {
		t.Run(kinds[0].resource, func(t *testing.T) {
			s := newScene(t, kinds[0], stepA)
			s.as(kinds[1]).stage("one")
			var mu sync.Mutex
			var calls []string
			note := func(phase string, a admission.Attributes, obj metav1.Object) {
				mu.Lock()
				defer mu.Unlock()
				calls = append(calls, fmt.Sprintf("%s %s by %s in %s, pending=%t",
					phase, a.GetOperation(), a.GetUserInfo().GetName(), a.GetKind().GroupVersion(), initialization.IsPending(obj)))
				if custom, ok := obj.(*unstructured.Unstructured); ok && custom.GroupVersionKind() != a.GetKind() {
					t.Errorf("the object is a %s, and the request's kind %s", custom.GroupVersionKind(), a.GetKind())
				}
			}
			s.hook(hook{
				mutate: func(_ context.Context, a admission.Attributes, obj metav1.Object) error {
					note("mutate", a, obj)
					if a.GetOperation() == admission.Create {
						obj.SetLabels(map[string]string{"mutated": "again"})
					}
					return nil
				},
				validate: func(_ context.Context, a admission.Attributes, obj metav1.Object) error {
					note("validate", a, obj)
					return nil
				},
			})
			revealed := s.finish(s.ivy, "one").want(http.StatusOK).object()

			testkit.Equal(t, "the labels", map[string]string{"mutated": "again"}, revealed.GetLabels())
			testkit.Equal(t, "the version", kinds[0].apiVersion, revealed.GetAPIVersion())
			mu.Lock()
			defer mu.Unlock()
			testkit.Equal(t, "the calls", []string{
				"mutate UPDATE by ivy in " + kinds[0].apiVersion + ", pending=false",
				"mutate CREATE by alice in " + kinds[1].apiVersion + ", pending=false",
				"validate CREATE by alice in " + kinds[1].apiVersion + ", pending=false",
				"validate UPDATE by ivy in " + kinds[0].apiVersion + ", pending=false",
			}, calls)
		})
	}
}

func TestRevealMatchesAgain(t *testing.T) {
	s := newScene(t, workloads, stepA+", objectSelector: {matchLabels: {risky: 'yes'}}", stepB)
	create := s.hold("one")
	s.waitsFor("one", stepB)
	s.finish(s.ivy, "one", func(obj *unstructured.Unstructured) {
		obj.SetLabels(map[string]string{"risky": "yes", initialization.Label: stepB})
	}).want(http.StatusOK)
	s.waitsFor("one", stepA)
	s.finish(s.ivy, "one").want(http.StatusOK)
	create.want(http.StatusCreated)
}

func TestOutageIsNoDenial(t *testing.T) {
	s := newScene(t, workloads, stepA)
	create := s.hold("one")
	for _, test := range []struct {
		operation admission.Operation
		err       error
		code      int
	}{
		{admission.Create, apierrors.NewInternalError(errNever), 500},
		{admission.Create, errNever, 500},
		{admission.Create, apierrors.NewTooManyRequests("busy", 0), 429},
		{admission.Create, apierrors.NewForbidden(metav1.Unversioned.WithResource("x").GroupResource(), "one", errors.New("not yet ready to handle request")), 403},
		// An update policy refuses the initializer's write, and says nothing about the create.
		{admission.Update, apierrors.NewBadRequest("not like this"), 400},
	} {
		refuse := func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
			if a.GetOperation() == test.operation {
				return test.err
			}
			return nil
		}
		for _, h := range []hook{{mutate: refuse}, {validate: refuse}} {
			s.hook(h)
			s.finish(s.ivy, "one").want(test.code)
			testkit.Equal(t, "the result", nil, s.state("one").Result)
		}
	}
	s.hook(hook{})
	s.finish(s.ivy, "one").want(http.StatusOK)
	create.want(http.StatusCreated)
}

func TestStaleWriteFailsNothing(t *testing.T) {
	s := newScene(t, workloads, stepA)
	stale := s.stage("one")
	s.ivy.merge(s.path("one"), `{"spec":{"replicas":2}}`).want(http.StatusOK)
	s.hook(hook{mutate: func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
		return admission.NewForbidden(a, errNever)
	}})
	testkit.Must(t, initialization.Complete(stale, stepA))
	s.ivy.put(s.path("one"), stale).want(http.StatusConflict, "has been modified")
	testkit.Equal(t, "the result", nil, s.state("one").Result)
	s.hook(hook{})
	s.finish(s.ivy, "one").want(http.StatusOK)
	s.waitsFor("one")
}

func TestSkipOutlastsAnOutage(t *testing.T) {
	s := newScene(t, workloads, stepA+", timeoutSeconds: 1, failurePolicy: Ignore")
	var tries atomic.Int32
	s.hook(hook{validate: func(_ context.Context, _ admission.Attributes, obj metav1.Object) error {
		if initialization.IsPending(obj) {
			return nil
		}
		switch tries.Add(1) {
		case 1:
			panic("a plugin's fault")
		case 2:
			return apierrors.NewServiceUnavailable("down")
		}
		return nil
	}})
	s.alice.post(s.path(), s.manifest("one")).want(http.StatusCreated)
}
