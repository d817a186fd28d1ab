package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestReplyIsInTheVersionAskedFor(t *testing.T) {
	t.Parallel()
	for _, kinds := range [][2]kind{{workloads, betaWorkloads}, {widgets, widgetsV2}, {widgetsV2, widgets}} {
		t.Run(kinds[1].apiVersion, func(t *testing.T) {
			s := newScene(t, kinds[0], stepA)
			create := s.as(kinds[1]).hold("one")
			s.finish(s.ivy, "one", setSpec("replicas", int64(2))).want(http.StatusOK)
			testkit.Equal(t, "the reply", s.as(kinds[1]).read("one"), create.want(http.StatusCreated).object())
		})
	}
}

func TestReplyIsInTheMediaTypeAskedFor(t *testing.T) {
	s := newScene(t, configMaps, stepA)
	create := func(name, accept string) response {
		s.alice.accept = accept
		h := s.hold(name)
		s.finish(s.ivy, name).want(http.StatusOK)
		return h.want(http.StatusCreated)
	}
	reply := create("binary", runtime.ContentTypeProtobuf)
	testkit.Equal(t, "the content type", runtime.ContentTypeProtobuf, reply.header.Get("Content-Type"))
	var decoded corev1.ConfigMap
	testkit.Must(t, runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), reply.body, &decoded))
	testkit.Equal(t, "the data", map[string]string{"key": "value"}, decoded.Data)

	testkit.Equal(t, "the kind", "Table", create("table", "application/json;as=Table;g=meta.k8s.io;v=v1").object().GetKind())
}

func TestReplyNeedsNoGetPermission(t *testing.T) {
	s := newScene(t, workloads, stepA)
	s.grant("create", "[create]", "[workloads]", "{kind: User, name: blind}")
	s.grant("answer", "[update]", "[workloads]", "{kind: User, name: ivy}")
	s.admin.delete("/apis/rbac.authorization.k8s.io/v1/namespaces/" + s.namespace + "/rolebindings/edit").want(http.StatusOK)
	s.alice = s.user("blind")
	testkit.Until(t, "get is forbidden", func() bool { return s.alice.get(s.path("one")).code == http.StatusForbidden })
	s.awaitPermission(s.alice, "verb: create")
	s.awaitPermission(s.ivy, "verb: update")

	create := s.hold("one")
	s.finish(s.ivy, "one").want(http.StatusOK)
	create.want(http.StatusCreated)
}

func TestReplyHasTheWarningsOfCreateAndReveal(t *testing.T) {
	s := newScene(t, workloads, stepA)
	s.hook(hook{validate: func(ctx context.Context, a admission.Attributes, obj metav1.Object) error {
		warning.AddWarning(ctx, "", "always")
		warning.AddWarning(ctx, "", fmt.Sprintf("%s pending=%t", a.GetOperation(), initialization.IsPending(obj)))
		return nil
	}})
	create := s.hold("one")
	s.finish(s.ivy, "one").want(http.StatusOK)
	testkit.Equal(t, "the warnings", []string{`299 - "always"`, `299 - "CREATE pending=true"`, `299 - "CREATE pending=false"`},
		create.want(http.StatusCreated).header.Values("Warning"))
}

func TestRejection(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		for result, code := range map[string]int{
			`{"code":422,"message":"unsigned image"}`:                                   422,
			`{"code":503,"message":"unsigned image","details":{"retryAfterSeconds":1}}`: 403,
			`{"code":200,"message":"unsigned image"}`:                                   403,
			`{"code":600,"message":"unsigned image"}`:                                   403,
			`{"message":"unsigned image"}`:                                              403,
		} {
			// The name is free for the next round as soon as the creator hears.
			create := s.hold("one, finalizers: [example.com/never-told]")
			s.answer(s.ivy, "one", `{"pending":[],"token":"TOKEN","result":`+result+`}`).want(http.StatusOK)
			create.want(code, stepA, "unsigned image").because(initialization.CauseRejected)
			s.admin.get(s.path("one") + optIn).want(http.StatusNotFound)
		}
	})
}

func TestInitializersFinalizerHoldsAFailedObject(t *testing.T) {
	s := newScene(t, workloads, stepA, stepB)
	create := s.hold("one, finalizers: [example.com/never-told]")
	s.finish(s.ivy, "one", func(obj *unstructured.Unstructured) {
		obj.SetFinalizers(append(obj.GetFinalizers(), "example.com/clean-up"))
	}).want(http.StatusOK)
	s.answer(s.ivy, "one", `{"token":"TOKEN","result":{"message":"no"}}`).want(http.StatusOK)
	create.want(http.StatusForbidden, stepB)

	testkit.Equal(t, "the finalizers", []string{"example.com/clean-up"}, s.read("one").GetFinalizers())
	s.answer(s.admin, "one", list()).want(http.StatusConflict, "final")
	s.alice.get(s.path("one")).want(http.StatusTooEarly, "has failed")
	s.ivy.merge(s.path("one"), `{"metadata":{"finalizers":null}}`).want(http.StatusOK)
	s.awaitGone("one")
}

func TestDeletedWhileHeld(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		for _, metadata := range []string{"one", "one, finalizers: [example.com/never-told]"} {
			create := s.hold(metadata)
			s.alice.delete(s.path("one")).want(http.StatusOK)
			create.want(http.StatusConflict, stepA).because(initialization.CauseDeleted)
			s.admin.get(s.path("one") + optIn).want(http.StatusNotFound)
		}

		s.stage("two")
		s.ivy.merge(s.path("two"), `{"metadata":{"finalizers":["example.com/clean-up"]}}`).want(http.StatusOK)
		s.alice.delete(s.path("two")).want(http.StatusOK)
		s.finish(s.ivy, "two").want(http.StatusConflict, "never be revealed")
	})
}

func TestSlowInitializerOutlastsTheWait(t *testing.T) {
	s := newScene(t, workloads, stepA+", timeoutSeconds: 120")
	next := s.alice.watch(s.path() + "?watch=true")
	status := s.alice.post(s.path()+"?timeout=3s", s.manifest("one")).want(http.StatusGatewayTimeout, stepA).because(initialization.CauseUninitialized).status()
	obj := s.read("one")
	testkit.Equal(t, "the status", []string{"one", string(obj.GetUID()), obj.GetResourceVersion()},
		[]string{status.Details.Name, string(status.Details.UID), status.ResourceVersion})

	s.finish(s.ivy, "one").want(http.StatusOK)
	s.alice.delete(s.path("one")).want(http.StatusOK)
	testkit.Equal(t, "the events", []string{"ADDED one", "DELETED one"}, []string{next(), next()})
}

func TestNamedObjectOutlastsItsClient(t *testing.T) {
	s := newScene(t, workloads, stepA)
	create := s.hold("one")
	create.cancel()
	<-create.reply

	// By the time that the server has withdrawn the object of a client that left later, it has seen the first leave.
	count := func() int { return len(s.admin.get(s.path() + optIn).names()) }
	later := s.alice.start(http.MethodPost, s.path(), jsonType, s.manifest("'', generateName: later-"))
	testkit.Until(t, "the later object is stored", func() bool { return count() == 2 })
	later.cancel()
	testkit.Until(t, "the later object is withdrawn", func() bool { return count() < 2 })

	s.finish(s.ivy, "one").want(http.StatusOK)
	s.waitsFor("one")
}

func TestRetryingControllerGetsOneChild(t *testing.T) {
	s := newScene(t, workloads, stepA)
	child := s.manifest("'', generateName: child-")
	for range 3 {
		s.alice.post(s.path()+"?timeout=2s", child).want(http.StatusGatewayTimeout, "withdrawn").
			because(initialization.CauseWithdrawn).because(initialization.CauseUninitialized)
	}
	awaitChildren := func(n int) (names []string) {
		testkit.Until(t, fmt.Sprintf("there are %d children", n), func() bool { names = s.admin.get(s.path() + optIn).names(); return len(names) == n })
		return names
	}
	awaitChildren(0)

	leaver := s.alice.start(http.MethodPost, s.path(), jsonType, child)
	awaitChildren(1)
	leaver.cancel()
	awaitChildren(0)

	create := s.alice.start(http.MethodPost, s.path(), jsonType, child)
	name := awaitChildren(1)[0]
	s.finish(s.ivy, name).want(http.StatusOK)
	testkit.Equal(t, "the child", name, create.want(http.StatusCreated).object().GetName())
	testkit.Equal(t, "the children", []string{name}, s.admin.get(s.path()+optIn).names())
}

func TestDeadlineFails(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA+", timeoutSeconds: 1")
		// A policy against updates and deletions cannot keep the object hidden for good.
		s.hook(hook{validate: func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
			if a.GetOperation() != admission.Create {
				return admission.NewForbidden(a, errNever)
			}
			return nil
		}})
		s.alice.post(s.path(), s.manifest("one, finalizers: [example.com/never-told]")).want(http.StatusGatewayTimeout, stepA).because(initialization.CauseTimedOut)
		s.admin.get(s.path("one") + optIn).want(http.StatusNotFound)
	})
}

func TestDeadlineSkips(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		const ignored = ", timeoutSeconds: 1, failurePolicy: Ignore"
		s := newScene(t, k, stepA+ignored, stepB, stepC+ignored)
		s.hook(hook{validate: func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
			if a.GetOperation() == admission.Update && a.GetUserInfo().GetName() != "ivy" {
				return admission.NewForbidden(a, errNever)
			}
			return nil
		}})
		create := s.hold("one")
		testkit.Until(t, "it is b's turn", func() bool { return s.state("one").Head() == stepB })
		state := s.state("one")
		testkit.Equal(t, "whether a was skipped", true, state.Done[0].Skipped)
		tokenOfA := strings.TrimSuffix(state.Token, "1") + "0"
		s.answer(s.ivy, "one", strings.ReplaceAll(list(stepC), "TOKEN", tokenOfA)).want(http.StatusConflict)
		s.finish(s.ivy, "one").want(http.StatusOK)

		warnings := create.want(http.StatusCreated).warnings()
		if !strings.Contains(warnings, stepA) || strings.Contains(warnings, stepB) || !strings.Contains(warnings, stepC) {
			t.Errorf("the creator should hear of a and c: %s", warnings)
		}
		s.waitsFor("one")
	})
}
