package runner_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestOneWriteKeepsWhatTheTypeLacks(t *testing.T) {
	s := newScene(t)
	type onlyData struct {
		Data map[string]string `json:"data"`
	}
	var writes atomic.Int32
	requests := make(chan runner.Request, 10)
	s.gate(s.a)
	stop := s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method != http.MethodGet {
			writes.Add(1)
		}
		return next.RoundTrip(req)
	}), runner.New(s.a, configMaps, func(_ context.Context, req *runner.Request, obj *onlyData) error {
		requests <- *req
		obj.Data = map[string]string{"signed": "+a"}
		return nil
	}))

	s.client = kubernetes.NewForConfigOrDie(server.User("alice", "system:masters")).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	obj := s.object(s.name)
	obj.Data["dropped"], obj.BinaryData, obj.Annotations = "x", map[string][]byte{"kept": {1}}, map[string]string{"kept": "<é>"}
	got := s.wantRevealed(s.createObject(obj), "+a")
	stop()

	want := obj.DeepCopy()
	want.Data = map[string]string{"signed": "+a"}
	if diff := cmp.Diff([]any{want.Labels, want.Annotations, want.Data, want.BinaryData}, []any{got.Labels, got.Annotations, got.Data, got.BinaryData}); diff != "" {
		t.Errorf("object (-want +got):\n%s", diff)
	}
	if req := <-requests; req.Creator.Username != "alice" || req.UID != got.UID || req.Name != s.name || req.Namespace != metav1.NamespaceDefault {
		t.Errorf("the request was %+v", req)
	}
	if writes.Load() != 1 || len(requests) > 0 {
		t.Errorf("%d writes and %d calls, want one of each", writes.Load(), len(requests)+1)
	}
	if len(got.ManagedFields) != 1 {
		t.Errorf("want the creator as the only manager, got %v", got.ManagedFields)
	}
}

func TestFunctionMayReplaceLabelsAndAnnotations(t *testing.T) {
	s := newScene(t)
	s.gate(s.a, s.b)
	s.run(server.Admin(), s.initializer(s.b, nil), s.initializer(s.a, func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
		obj.Annotations["labels"] = fmt.Sprint(len(obj.Labels))
		obj.Labels = nil
		return nil
	}))
	got := s.wantRevealed(s.create(), "+b")
	if diff := cmp.Diff([]map[string]string{nil, {"labels": "1"}}, []map[string]string{got.Labels, got.Annotations}); diff != "" {
		t.Errorf("labels and annotations (-want +got):\n%s", diff)
	}
}

func TestRejection(t *testing.T) {
	for code, reason := range map[int32]error{http.StatusForbidden: errors.New("too big"), http.StatusBadRequest: apierrors.NewBadRequest("too big")} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			s := newScene(t)
			s.gate(s.a, s.b)
			s.run(server.Admin(), s.initializer(s.b, nil), s.initializer(s.a, func(context.Context, *runner.Request, *corev1.ConfigMap) error {
				return fmt.Errorf("checking: %w", runner.Reject(reason))
			}))
			if status := s.wantFailed(s.create(), initialization.CauseRejected, s.a, "too big"); status.Code != code {
				t.Errorf("the code is %d", status.Code)
			}
			s.waitUntilGone()
			s.wantCalls("a")
		})
	}
}

func TestFailuresAreRetriedWithNoFurtherEvent(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	var attempts atomic.Int32
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodPatch { // a progress message would be an event
			return nil, errors.New("no patches")
		}
		return next.RoundTrip(req)
	}), s.initializer(s.a, func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
		obj.Data["signed"] += "+a"
		if attempts.Add(1) <= 2 {
			return errors.New("not yet")
		}
		return nil
	}))
	s.wantRevealed(s.create(), "+a")
	s.wantCalls("a", "a", "a")
}

func TestPanicHarmsNoOtherObject(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	var mended atomic.Bool
	s.run(server.Admin(), s.initializer(s.a, func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		if req.Name == s.name && !mended.Load() {
			panic("a secret")
		}
		return sign(s.a)(ctx, req, obj)
	}, runner.WithConcurrency(1)))

	panicking := s.create()
	if state := s.waitFor(s.a, "panicked").Annotations[initialization.Annotation]; strings.Contains(state, "a secret") {
		t.Errorf("the state shows what the panic said: %s", state)
	}
	s.wantRevealed(s.createObject(s.object(s.name+"-other")), "+a")
	mended.Store(true)
	s.wantRevealed(panicking, "+a")
}

func TestWokenOnlyForItsTurnEvenIfItStartsLate(t *testing.T) {
	for _, order := range []string{"early", "late"} {
		t.Run(order, func(t *testing.T) {
			s := newScene(t)
			s.gate(s.a, s.b)
			if order == "early" {
				s.run(server.Admin(), s.initializer(s.b, nil))
			}
			replied := s.create()
			s.waitFor(s.a, "")
			s.run(server.Admin(), s.initializer(s.a, nil))
			if order == "late" {
				s.waitFor(s.b, "")
				s.run(server.Admin(), s.initializer(s.b, nil))
			}
			s.wantRevealed(replied, "+a+b")
			s.wantCalls("a", "b")
		})
	}
}

func TestProgressNeedsOnlyTheDocumentedVerbs(t *testing.T) {
	s := newScene(t)
	rbac, name := kubernetes.NewForConfigOrDie(server.Admin()).RbacV1(), metav1.ObjectMeta{Name: s.name}
	subjects := []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: s.name}}
	_, err := rbac.ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "watch", "update", "patch", "initialize"},
	}}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	_, err = rbac.ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: s.name},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)
	s.configure(configMaps, v1alpha1.Initializer{Name: s.a, Subjects: subjects}, v1alpha1.Initializer{Name: s.b, Subjects: nobody})

	messages := make(chan string, 2)
	s.run(server.User(s.name), s.initializer(s.a, func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		for range 2 {
			select {
			case message := <-messages:
				req.Progress(message)
			case <-ctx.Done():
			}
		}
		select {
		case <-messages:
		case <-ctx.Done():
		}
		return sign(s.a)(ctx, req, obj)
	}, runner.WithCleanUp(s.cleanUp(s.a))))
	replied := s.create()
	for _, message := range []string{"layer 1", "layer 2"} {
		messages <- message
		s.waitFor(s.a, message)
	}
	close(messages)
	s.waitFor(s.b, "")
	s.wantCalls("a")

	// The finalizer is this user's to drop, although the step is now another's.
	testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
	s.wantFailed(replied, initialization.CauseDeleted)
	s.wantCleaned("a saw +a")
	s.waitUntilGone()
}

func TestContextEnds(t *testing.T) {
	t.Run("at the deadline", func(t *testing.T) {
		s := newScene(t)
		s.configure(configMaps, v1alpha1.Initializer{Name: s.a, TimeoutSeconds: new(int32(5))})
		fn, called := held(s.a, nil)
		s.run(server.Admin(), s.initializer(s.a, fn))
		replied := s.create()
		state, err := initialization.Read(s.waitFor(s.a, ""))
		testkit.Must(t, err)
		ctx := testkit.Receive(t, called)
		if deadline, _ := ctx.Deadline(); !deadline.Equal(state.Deadline) {
			t.Errorf("the context ends at %v, and the step at %v", deadline, state.Deadline)
		}
		testkit.Receive(t, ctx.Done())
		s.wantFailed(replied, initialization.CauseTimedOut)
		s.wantCalls("a")
	})
	t.Run("when the object is deleted", func(t *testing.T) {
		s := newScene(t)
		s.gate(s.a)
		release := make(chan struct{})
		fn, called := held(s.a, release)
		s.run(server.Admin(), s.initializer(s.a, fn))
		replied := s.create()
		ctx := testkit.Receive(t, called)
		testkit.Must(t, s.client.Delete(t.Context(), s.name, metav1.DeleteOptions{}))
		testkit.Receive(t, ctx.Done())
		s.wantFailed(replied, initialization.CauseDeleted)

		close(release)
		s.wantRevealed(s.create(), "+a") // another object of the same name
	})
	t.Run("when another copy has answered", func(t *testing.T) {
		s := newScene(t)
		s.gate(s.a)
		fn, called := held(s.a, nil)
		s.run(server.Admin(), s.initializer(s.a, fn))
		replied := s.create()
		ctx := testkit.Receive(t, called)
		s.run(server.Admin(), s.initializer(s.a, nil))
		s.wantRevealed(replied, "+a")
		testkit.Receive(t, ctx.Done())
	})
	t.Run("when the runner stops", func(t *testing.T) {
		s := newScene(t)
		s.gate(s.a)
		fn, called := held(s.a, nil)
		stop := s.run(server.Admin(), s.initializer(s.a, fn))
		replied := s.create()
		ctx := testkit.Receive(t, called)
		stop()
		if ctx.Err() == nil {
			t.Error("Run returned before its function")
		}
		s.run(server.Admin(), s.initializer(s.a, nil))
		s.wantRevealed(replied, "+a")
	})
}

func TestResourceThatComesLater(t *testing.T) {
	s := newScene(t)
	gadgets := schema.GroupVersionResource{Group: s.name + ".example.com", Version: "v1", Resource: "gadgets"}
	missed := make(chan struct{}, 1000)
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusNotFound {
			missed <- struct{}{}
		}
		return resp, err
	}), runner.New(s.a, gadgets, func(_ context.Context, _ *runner.Request, obj *unstructured.Unstructured) error {
		return unstructured.SetNestedField(obj.Object, "red", "spec", "color")
	}))
	testkit.Receive(t, missed)
	s.configure(gadgets, v1alpha1.Initializer{Name: s.a})

	client := dynamic.NewForConfigOrDie(server.Admin())
	create := func(resource schema.GroupVersionResource, manifest string) (*unstructured.Unstructured, error) {
		obj := &unstructured.Unstructured{}
		testkit.Must(t, yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "SCENE", s.name)), obj))
		return client.Resource(resource).Create(t.Context(), obj, metav1.CreateOptions{})
	}
	_, err := create(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.SCENE.example.com}
spec:
  group: SCENE.example.com
  scope: Cluster
  names: {plural: gadgets, kind: Gadget}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`)
	testkit.Must(t, err)
	var gadget *unstructured.Unstructured
	testkit.Until(t, "the resource is served", func() bool {
		gadget, err = create(gadgets, `{apiVersion: SCENE.example.com/v1, kind: Gadget, metadata: {name: g, labels: {scene: SCENE}}, spec: {serial: 9007199254740993}}`)
		return !apierrors.IsNotFound(err)
	})
	testkit.Must(t, err)
	if diff := cmp.Diff(map[string]any{"color": "red", "serial": int64(9007199254740993)}, gadget.Object["spec"]); diff != "" {
		t.Errorf("spec (-want +got):\n%s", diff)
	}
}

// The items of a list have no kind, which an unstructured object cannot do without.
func TestServerWithoutStreamingLists(t *testing.T) {
	s := newScene(t)
	s.gate(s.a)
	replied := s.create()
	s.waitFor(s.a, "")
	s.run(through(func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.URL.Query().Has("sendInitialEvents") {
			return &http.Response{StatusCode: http.StatusUnprocessableEntity, Body: http.NoBody, Request: req}, nil
		}
		return next.RoundTrip(req)
	}), runner.New(s.a, configMaps, func(_ context.Context, _ *runner.Request, obj *unstructured.Unstructured) error {
		return unstructured.SetNestedField(obj.Object, obj.GetKind(), "data", "signed")
	}))
	s.wantRevealed(replied, "ConfigMap")
}
