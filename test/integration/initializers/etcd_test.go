package initializers_test

import (
	"context"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// store is an etcd that several servers share, and that a test reads and writes behind their backs.
type store struct {
	t      *testing.T
	flag   string
	client *clientv3.Client
}

func newStore(t *testing.T) store {
	t.Helper()
	etcd, err := embeddedetcd.Start(t.Context(), t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL()}, Logger: zap.NewNop()})
	testkit.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return store{t, "--etcd-servers=" + etcd.URL(), client}
}

func widgetKey(s *scene, name string) string {
	return "/registry/example.com/widgets/" + s.namespace + "/" + name
}

// plant stores a pending widget with the given annotation.
func (e store) plant(s *scene, name, annotation string, edits ...func(*unstructured.Unstructured)) {
	obj := s.manifest(withAnnotation(name, annotation) + ", labels: {vestibule.dev/pending: b.example.com}, creationTimestamp: '2026-12-25T09:39:55Z'")
	obj.SetNamespace(s.namespace)
	obj.SetUID(types.UID("uid-of-" + name))
	obj.SetGeneration(1)
	for _, edit := range edits {
		edit(obj)
	}
	_, err := e.client.Put(e.t.Context(), widgetKey(s, name), string(encode(e.t, obj)))
	testkit.Must(e.t, err)
}

// raw returns what etcd has of a widget, without a request that would open its storage.
func (e store) raw(s *scene, name string) string {
	reply, err := e.client.Get(e.t.Context(), widgetKey(s, name))
	if testkit.Must(e.t, err); len(reply.Kvs) == 0 {
		return ""
	}
	return string(reply.Kvs[0].Value)
}

// The fixtures are states as releases stored them. Add to them, and never change one.
func fixture(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/stored/" + name + ".json")
	testkit.Must(t, err)
	return strings.TrimSpace(string(data))
}

func TestStoredStates(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	server := vestibuletest.Start(t, serverConfig(etcd.flag))
	s := sceneIn(t, server, "stored", widgets)
	s.hook(hook{validate: func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
		if a.GetName() == "uncheckable" {
			return apierrors.NewServiceUnavailable("down for good")
		}
		return nil
	}})
	testkit.Must(t, server.Stop())

	deletedAgo := func(age time.Duration) func(*unstructured.Unstructured) {
		return func(obj *unstructured.Unstructured) {
			obj.SetFinalizers([]string{"example.com/clean-up"})
			obj.SetDeletionTimestamp(&metav1.Time{Time: time.Now().Add(-age)})
			obj.SetDeletionGracePeriodSeconds(new(int64(0)))
		}
	}
	etcd.plant(s, "running", fixture(t, "v1-second-step"))
	etcd.plant(s, "skippable", fixture(t, "v1-expired"))
	etcd.plant(s, "uncheckable", fixture(t, "v1-expired"))
	etcd.plant(s, "overdue", fixture(t, "v1-overdue")) // Its version is not served any more.
	etcd.plant(s, "failed", fixture(t, "v1-failed"))
	etcd.plant(s, "cleaning", fixture(t, "v1-failed"), deletedAgo(0))
	etcd.plant(s, "cleaned-too-long", fixture(t, "v1-failed"), deletedAgo(5*time.Minute))
	etcd.plant(s, "garbled", "{not json")

	s = s.on(vestibuletest.Start(t, serverConfig(etcd.flag)))
	for _, name := range []string{"uncheckable", "overdue", "failed", "cleaned-too-long"} {
		testkit.Until(t, name+" is gone", func() bool { return etcd.raw(s, name) == "" })
	}
	testkit.Until(t, "the expired step is skipped", func() bool { return !strings.Contains(etcd.raw(s, "skippable"), initialization.Label) })
	testkit.Equal(t, "what is visible", []string{"skippable"}, s.alice.get(s.path()).names())
	testkit.Equal(t, "what is stored", []string{"cleaning", "garbled", "running", "skippable"}, s.alice.get(s.path()+optIn).names())

	testkit.Equal(t, "the state, opened and saved", fixture(t, "v1-second-step"), string(encode(t, s.state("running"))))
	s.finish(s.sam, "running").want(http.StatusForbidden, "User ivy")
	s.finish(s.ivy, "running").want(http.StatusOK)
	s.finish(s.sam, "running").want(http.StatusOK)
	s.waitsFor("running")

	s.alice.get(s.path("garbled")).want(http.StatusTooEarly)
	s.answer(s.admin, "garbled", `{"pending":[]}`).want(http.StatusConflict, "unreadable")
	testkit.Equal(t, "the gauge", 1, s.metric(`vestibule_pending_objects{initializer="unreadable",resource="widgets.example.com"}`))
	s.admin.delete(s.path("garbled")).want(http.StatusOK)
}

func TestAnotherReplicaReleasesACreate(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	one := sceneIn(t, vestibuletest.Start(t, serverConfig(etcd.flag, "--initializer-wait=2m")), "replicas", workloads, stepA, stepB+", timeoutSeconds: 1, failurePolicy: Ignore")
	two := one.on(vestibuletest.Start(t, serverConfig(etcd.flag, "--watch-cache=false")))

	create := one.hold("revealed")
	two.finish(two.ivy, "revealed").want(http.StatusOK)
	if warnings := create.want(http.StatusCreated).warnings(); !strings.Contains(warnings, stepB) {
		t.Errorf("the creator did not hear of the skip: %q", warnings)
	}

	create = two.hold("rejected")
	testkit.Equal(t, "the list without a watch cache", []string{"revealed"}, two.alice.get(two.path()).names())
	one.answer(one.ivy, "rejected", `{"token":"TOKEN","result":{"message":"no"}}`).want(http.StatusOK)
	create.want(http.StatusForbidden).because(initialization.CauseRejected)
}

func TestGeneratedNameIsWithdrawnWithoutItsHolder(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	s := sceneIn(t, vestibuletest.Start(t, serverConfig(etcd.flag)), "orphans", widgets, stepA)
	next := s.ivy.watch(s.path() + "?watch=true&labelSelector=" + initialization.Label)
	s.alice.start(http.MethodPost, s.path()+"?timeout=10s", jsonType, s.manifest("'', generateName: child-"))

	// No server holds a create for this copy, as if it had been killed.
	etcd.plant(s, "orphan", s.read(strings.TrimPrefix(next(), "ADDED ")).GetAnnotations()[initialization.Annotation])
	testkit.Until(t, "the copy is gone", func() bool { return etcd.raw(s, "orphan") == "" })
}

func TestObjectWithoutRoomForAResultExpires(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	s := sceneIn(t, vestibuletest.Start(t, serverConfig(etcd.flag)), "full", widgets)
	etcd.plant(s, "full", fixture(t, "v1-overdue"), func(obj *unstructured.Unstructured) {
		annotations := obj.GetAnnotations()
		annotations["pad"] = strings.Repeat("x", 1536<<10-len(encode(t, obj))-200)
		obj.SetAnnotations(annotations)
	})
	testkit.Until(t, "it is gone", func() bool { return etcd.raw(s, "full") == "" })
}
