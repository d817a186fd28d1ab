package initializers_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestListsOmitPendingObjects(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		for _, name := range []string{"a", "b", "c", "d"} {
			s.stage(name)
		}
		s.finish(s.ivy, "b").want(http.StatusOK)
		version := s.finish(s.ivy, "d").want(http.StatusOK).object().GetResourceVersion()

		visible, pending, all := []string{"b", "d"}, []string{"a", "c"}, []string{"a", "b", "c", "d"}
		selector := func(text string) string { return "labelSelector=" + url.QueryEscape(text) }
		for query, want := range map[string][]string{
			"":                           visible,
			"resourceVersion=" + version: visible,
			"resourceVersionMatch=Exact&resourceVersion=" + version: visible,
			"fieldSelector=metadata.name%3Da":                       nil,
			"includeUninitialized=false":                            visible,
			selector("vestibule.dev/pending!=z"):                    visible,
			selector("vestibule.dev/pending notin (z)"):             visible,
			"includeUninitialized=true":                             all,
			selector("vestibule.dev/pending"):                       pending,
			selector("vestibule.dev/pending=" + stepA):              pending,
			selector("vestibule.dev/pending in (" + stepA + ",z)"):  pending,
			selector("vestibule.dev/pending=" + stepB):              nil,
		} {
			testkit.Equal(t, "the list with "+query, want, s.alice.get(s.path()+"?"+query).names())
		}
		testkit.Equal(t, "an administrator's list", visible, s.admin.get(s.path()).names())
		testkit.Equal(t, "an observer's list", all, s.user("system:kube-controller-manager", "system:authenticated").get(s.path()).names())

		var paged []string
		for page := (metav1.List{}); ; {
			reply := s.alice.get(s.path() + "?limit=1&continue=" + page.Continue)
			paged, page = append(paged, reply.names()...), metav1.List{}
			if testkit.Must(t, json.Unmarshal(reply.body, &page)); page.Continue == "" {
				break
			}
		}
		testkit.Equal(t, "the pages", visible, paged)

		next := s.alice.watch(s.path() + "?watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan")
		testkit.Equal(t, "the streamed list", []string{"ADDED b", "ADDED d", "BOOKMARK"}, []string{next(), next(), next()})
	})
}

func TestWatchersSeeNothingOfAFailedObject(t *testing.T) {
	s := newScene(t, workloads, stepA)
	ordinary, byName := s.alice.watch(s.path()+"?watch=true"), s.alice.watch(s.path()+"?watch=true&fieldSelector=metadata.name%3Done")
	initializer := s.ivy.watch(s.path() + "?watch=true&labelSelector=vestibule.dev/pending%3D" + stepA)

	s.stage("one")
	s.answer(s.ivy, "one", `{"token":"TOKEN","result":{"message":"no"}}`).want(http.StatusOK)
	s.awaitGone("one")
	s.admin.post(s.path(), s.manifest(claim("one"))).want(http.StatusCreated)
	s.alice.merge(s.path("one"), `{"spec":{"replicas":2}}`).want(http.StatusOK)

	testkit.Equal(t, "ordinary events", []string{"ADDED one", "MODIFIED one"}, []string{ordinary(), ordinary()})
	testkit.Equal(t, "events by name", []string{"ADDED one", "MODIFIED one"}, []string{byName(), byName()})
	testkit.Equal(t, "the initializer's events", []string{"ADDED one", "MODIFIED one", "DELETED one"}, []string{initializer(), initializer(), initializer()})
}

func TestGetOfAPendingObject(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		obj := s.stage("one")
		for _, path := range []string{s.path("one"), s.path("one", "status"), s.path("one") + "?resourceVersion=" + obj.GetResourceVersion()} {
			status := s.alice.get(path).want(http.StatusTooEarly, stepA, "-l vestibule.dev/pending").because(initialization.CauseUninitialized).status()
			testkit.Equal(t, "the status",
				[]string{metav1.StatusFailure, "Uninitialized", "one", string(obj.GetUID()), obj.GetResourceVersion()},
				[]string{status.Status, string(status.Reason), status.Details.Name, string(status.Details.UID), status.ResourceVersion})
		}
		testkit.Equal(t, "what opting in shows", obj, s.alice.get(s.path("one")+optIn).want(http.StatusOK).object())
		s.user("system:kube-controller-manager", "system:authenticated").get(s.path("one")).want(http.StatusOK)
	})
}

func TestDeletionsIncludePendingObjects(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA)
		s.admin.post(s.path(), s.manifest(claim("visible"))).want(http.StatusCreated)
		s.stage("pending")
		s.alice.delete(s.path()).want(http.StatusOK)
		testkit.Equal(t, "what is left", nil, s.admin.get(s.path()+optIn).names())

		create := s.hold("held, finalizers: [example.com/keep]")
		s.admin.delete("/api/v1/namespaces/" + s.namespace).want(http.StatusOK)
		create.want(http.StatusConflict).because(initialization.CauseDeleted)
		testkit.Until(t, "the namespace is gone", func() bool { return s.admin.get("/api/v1/namespaces/"+s.namespace).code == http.StatusNotFound })
	})
}
