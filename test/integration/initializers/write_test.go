package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

const clearMarks = `{"metadata":{"labels":null,"annotations":null}}`

func TestWriteNeedsPermission(t *testing.T) {
	s := newScene(t, widgets, stepA)
	before := s.stage("one")
	edited := before.DeepCopy()
	setSpec("replicas", int64(2))(edited)
	for _, query := range []string{"", optIn, "?dryRun=All"} {
		s.alice.put(s.path("one")+query, edited).want(http.StatusForbidden, stepA, `"initialize"`)
		s.alice.merge(s.path("one")+query, clearMarks).want(http.StatusForbidden, stepA)
		s.alice.merge(s.as(widgetsV2).path("one")+query, clearMarks).want(http.StatusForbidden, stepA)
		s.alice.merge(s.path("one", "status")+query, `{"status":{"replicas":3}}`).want(http.StatusForbidden, stepA)
		s.alice.merge(s.path("one", "scale")+query, `{"spec":{"replicas":3}}`).want(http.StatusForbidden, stepA)
	}
	s.answer(s.alice, "one", list()).want(http.StatusForbidden, stepA)
	testkit.Equal(t, "the object", before, s.read("one"))

	s.ivy.merge(s.path("one", "scale"), `{"spec":{"replicas":3}}`).want(http.StatusOK)
	s.waitsFor("one", stepA)
}

func TestOnlyAnAnswerChangesTheState(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA, stepB)
		s.stage("one")
		before := s.state("one")
		finished := annotate(strings.ReplaceAll(list(stepB), "TOKEN", before.Token))

		s.admin.merge(s.path("one"), clearMarks).want(http.StatusOK)
		s.admin.merge(s.path("one"), `{"metadata":{"labels":{"vestibule.dev/pending":"b.example.com"}}}`).want(http.StatusOK)
		s.admin.merge(s.path("one", "status"), clearMarks).want(http.StatusOK)
		s.admin.merge(s.path("one", "status"), finished).want(http.StatusOK)
		s.answer(s.admin, "one", `{"pending":[{"name":"a.example.com","timeoutSeconds":9,"failurePolicy":"Ignore"},{"name":"b.example.com"}],`+
			`"deadline":"2099-01-01T00:00:00Z","creator":{"username":"root"},"done":[{"name":"c.example.com"}],"expired":true,"explicit":7}`).want(http.StatusOK)

		testkit.Equal(t, "the state", before, s.state("one"))
		s.waitsFor("one", stepA, stepB)
	})
}

func TestEveryKindOfWriteFinishesAStep(t *testing.T) {
	s := newScene(t, workloads, stepA)
	done := func(name string) string { return strings.ReplaceAll(list(), "TOKEN", s.state(name).Token) }
	patch := func(name, contentType, body string) response {
		return s.ivy.do(http.MethodPatch, s.path(name)+"?fieldManager=ivy", contentType, []byte(body))
	}
	for name, write := range map[string]func(string) response{
		"put":       func(name string) response { return s.finish(s.ivy, name) },
		"merge":     func(name string) response { return patch(name, mergePatch, annotate(done(name))) },
		"strategic": func(name string) response { return patch(name, strategicPatch, annotate(done(name))) },
		"json": func(name string) response {
			return patch(name, jsonPatch, fmt.Sprintf(`[{"op":"replace","path":"/metadata/annotations/vestibule.dev~1initializers","value":%q}]`, done(name)))
		},
		"apply": func(name string) response {
			return patch(name, applyPatch, fmt.Sprintf("{apiVersion: %s, kind: Workload, metadata: {name: %s}}", workloads.apiVersion, withAnnotation(name, done(name))))
		},
	} {
		create := s.hold(name)
		write(name).want(http.StatusOK)
		create.want(http.StatusCreated)
		s.waitsFor(name)
	}
}

func TestTwoInitializersApplyInTurn(t *testing.T) {
	s := newScene(t, widgets, stepA, stepB)
	s.stage("one")
	for manager, rest := range [][]string{{stepB}, {}} {
		annotation := strings.ReplaceAll(list(rest...), "TOKEN", s.state("one").Token)
		body := fmt.Sprintf("{apiVersion: %s, kind: Widget, metadata: {name: %s}}", widgets.apiVersion, withAnnotation("one", annotation))
		s.ivy.do(http.MethodPatch, fmt.Sprintf("%s?fieldManager=m%d", s.path("one"), manager), applyPatch, []byte(body)).want(http.StatusOK)
		s.waitsFor("one", rest...)
	}
}

func TestChangesOfTheList(t *testing.T) {
	const added = "added.example.com" // Its policy is looked up by name, so no other test may configure it.
	s := newScene(t, workloads, stepA, stepB, added+", timeoutSeconds: 77, objectSelector: {matchLabels: {never: set}}")
	s.stage("one")
	s.answer(s.ivy, "one", list(stepA)).want(422, "turn of", stepB)
	s.answer(s.ivy, "one", list()).want(422, stepB)
	s.answer(s.admin, "one", list()).want(422)
	s.answer(s.ivy, "one", list(stepB, stepA)).want(422, "reordered")
	s.answer(s.ivy, "one", list(added, stepA, stepB)).want(422, "goes after")
	s.answer(s.ivy, "one", list(stepA, stepB, stepB)).want(422, "twice")
	s.answer(s.ivy, "one", `{"token":"TOKEN"}`).want(422, `"pending":[]`)
	s.answer(s.ivy, "one", `{"pending": [`).want(422, "JSON")
	s.answer(s.ivy, "one", `{"message":"`+strings.Repeat("x", initialization.MaxMessageBytes+1)+`"}`).want(422, "the limit is 1024")
	s.waitsFor("one", stepA, stepB)

	s.answer(s.ivy, "one", list(added, stepB)).want(http.StatusOK)
	s.waitsFor("one", added, stepB)
	testkit.Equal(t, "the added step's timeout", 77, s.state("one").Pending[0].TimeoutSeconds)
	s.answer(s.ivy, "one", list(added, stepB, stepA)).want(422, "has finished")
}

func TestLateAnswers(t *testing.T) {
	s := newScene(t, workloads, stepA, stepB)
	s.stage("one")
	late := func(rest ...string) func() response {
		annotation := strings.ReplaceAll(list(rest...), "TOKEN", s.state("one").Token)
		return func() response { return s.answer(s.ivy, "one", annotation) }
	}
	s.answer(s.ivy, "one", `{"pending":[{"name":"b.example.com"}]}`).want(http.StatusConflict, "token")
	s.answer(s.ivy, "one", `{"result":{"message":"no"}}`).want(http.StatusConflict, "token")

	forFirstObject := late(stepB)
	s.alice.delete(s.path("one")).want(http.StatusOK)
	s.stage("one")
	forFirstObject().want(http.StatusConflict, "another object")
	s.waitsFor("one", stepA, stepB)

	forA, withTokenOfA := late(stepB), late()
	forA().want(http.StatusOK)
	forA().want(http.StatusConflict)
	withTokenOfA().want(http.StatusConflict)
	s.waitsFor("one", stepB)

	forB, copyOfPending := late(), s.read("one")
	forB().want(http.StatusOK)
	forB().want(http.StatusConflict, "no longer pending")

	// A PUT would create the object again.
	s.alice.delete(s.path("one")).want(http.StatusOK)
	copyOfPending.SetUID("")
	copyOfPending.SetResourceVersion("")
	s.ivy.put(s.path("one"), copyOfPending).want(http.StatusConflict, "token")
}

func TestSubjects(t *testing.T) {
	s := newScene(t, workloads, stepA+", subjects: [{kind: User, name: ivy}]", stepB+", subjects: [{kind: User, name: sam}]", stepC+", subjects: [{kind: Group, name: nobody}]")
	s.stage("one")
	s.finish(s.sam, "one").want(http.StatusForbidden, stepA, "User ivy")
	s.answer(s.sam, "one", `{"token":"TOKEN","result":{"message":"no"}}`).want(http.StatusForbidden)
	s.finish(s.ivy, "one").want(http.StatusOK)
	s.finish(s.ivy, "one").want(http.StatusForbidden, stepB)

	s.admin.delete(configurations + "/" + s.namespace).want(http.StatusOK) // The step keeps its policy.
	s.finish(s.ivy, "one").want(http.StatusForbidden, stepB)
	s.finish(s.sam, "one").want(http.StatusOK)
	s.finish(s.admin, "one").want(http.StatusOK)
	s.waitsFor("one")
}

func TestProgressMessage(t *testing.T) {
	s := newScene(t, workloads, stepA, stepB)
	s.stage("one")
	s.answer(s.ivy, "one", `{"message":"layer 2\u001b[31m of 5"}`).want(http.StatusOK)
	s.alice.get(s.path("one")).want(http.StatusTooEarly, "layer 2 [31m of 5")
	s.finish(s.ivy, "one").want(http.StatusOK)
	testkit.Equal(t, "the next step's message", "", s.state("one").Message)
}

func TestNothingIsHiddenAgain(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k)
		s.alice.post(s.path(), s.manifest("one, labels: {vestibule.dev/pending: a.example.com}")).want(http.StatusCreated)
		for _, c := range []client{s.alice, s.admin} {
			for _, path := range []string{s.path("one"), s.path("one", "status")} {
				c.merge(path, `{"metadata":{"labels":{"vestibule.dev/pending":"a.example.com"}}}`).want(http.StatusOK)
				c.merge(path, annotate(`{"pending":[{"name":"a.example.com"}]}`)).want(http.StatusOK)
			}
		}
		s.waitsFor("one")
		testkit.Equal(t, "the list", []string{"one"}, s.alice.get(s.path()).names())
	})
}

func TestMutatorsCannotTouchTheMarks(t *testing.T) {
	s := newScene(t, workloads, stepA+", objectSelector: {matchLabels: {gated: 'yes'}}", stepB+", objectSelector: {matchLabels: {gated: 'yes'}}")
	s.hook(hook{mutate: func(_ context.Context, a admission.Attributes, obj metav1.Object) error {
		if strings.HasPrefix(a.GetName(), "gated") {
			obj.SetLabels(map[string]string{"gated": "yes"})
			obj.SetAnnotations(map[string]string{initialization.Annotation: `{"pending":[]}`})
		} else {
			obj.SetLabels(map[string]string{initialization.Label: stepC})
			obj.SetAnnotations(map[string]string{initialization.Annotation: `{"pending":[{"name":"c.example.com"}]}`})
		}
		return nil
	}})
	s.admin.post(s.path()+optIn, s.manifest("gated")).want(http.StatusAccepted)
	s.admin.merge(s.path("gated"), `{"spec":{"replicas":2}}`).want(http.StatusOK)
	s.waitsFor("gated", stepA, stepB)
	s.finish(s.ivy, "gated").want(http.StatusOK)
	s.finish(s.ivy, "gated").want(http.StatusOK)
	s.waitsFor("gated")

	s.admin.post(s.path(), s.manifest("free")).want(http.StatusCreated)
	s.admin.merge(s.path("free"), `{"spec":{"replicas":2}}`).want(http.StatusOK)
	s.waitsFor("free")
}

func TestObserversMayOnlyLetGo(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		collector := s.user("system:serviceaccount:kube-system:generic-garbage-collector", "system:authenticated")
		// The server's own collector leaves an object alone if its owner's kind is not served.
		owner := `{"apiVersion":"example.org/v1","kind":"Unserved","name":"owner","uid":"1","blockOwnerDeletion":%t}`
		s.stage("one, finalizers: [example.com/keep], ownerReferences: [" + fmt.Sprintf(owner, true) + "]")

		collector.merge(s.path("one"), `{"spec":{"replicas":2}}`).want(http.StatusForbidden)
		collector.merge(s.path("one"), `{"metadata":{"finalizers":["example.com/other"]}}`).want(http.StatusForbidden)
		s.answer(collector, "one", list()).want(http.StatusForbidden)
		collector.merge(s.path("one"), `{"metadata":{"ownerReferences":[`+fmt.Sprintf(owner, false)+`]}}`).want(http.StatusOK)
		collector.merge(s.path("one"), `{"metadata":{"finalizers":null,"ownerReferences":null}}`).want(http.StatusOK)
		s.waitsFor("one", stepA)
	})
}
