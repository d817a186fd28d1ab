//go:build e2e

// Package kubernetes_test runs the kube-apiserver of the module kubernetes under a stock controller manager and scheduler.
package kubernetes_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const step = "step.example.com"

var (
	shared   *cluster.Cluster
	startErr error

	pods        = corev1.SchemeGroupVersion.WithResource("pods")
	namespaces  = corev1.SchemeGroupVersion.WithResource("namespaces")
	services    = corev1.SchemeGroupVersion.WithResource("services")
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
	replicaSets = appsv1.SchemeGroupVersion.WithResource("replicasets")
)

func TestMain(m *testing.M) {
	shared, startErr = cluster.StartGated(context.Background(), cluster.Config{
		Args:           []string{"--initializer-wait=40s"},
		ControllerArgs: []string{"--kube-api-qps=200", "--kube-api-burst=200"},
	})
	m.Run()
	if startErr == nil {
		if err := shared.Stop(); err != nil {
			log.Fatal(err)
		}
	}
}

// A scene is a namespace of the shared cluster, and an administrator's clients.
type scene struct {
	t         *testing.T
	namespace string
	// client is an ordinary one, and all sees pending objects.
	client  kubernetes.Interface
	all     dynamic.Interface
	kubectl *cluster.Kubectl
}

// connect returns a scene whose namespace does not exist yet.
func connect(t *testing.T) *scene {
	cluster.Check(t, startErr)
	kubectl, err := shared.Kubectl(shared.Admin())
	testkit.Must(t, err)
	return &scene{
		t: t, namespace: strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")), kubectl: kubectl,
		client: kubernetes.NewForConfigOrDie(shared.Admin()), all: dynamic.NewForConfigOrDie(initialization.OptIn(shared.Admin())),
	}
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return newSerialScene(t)
}

func newSerialScene(t *testing.T) *scene {
	s := connect(t)
	s.run("create", "namespace", s.namespace)
	s.awaitAccount()
	return s
}

func (s *scene) awaitAccount() {
	s.t.Helper()
	testkit.Eventually(s.t, func() error { return s.try("", "get", "serviceaccount", "default") })
}

func (s *scene) try(input string, args ...string) error {
	if strings.HasPrefix(input, "{apiVersion") {
		input = "---\n" + input // Or kubectl takes it for JSON.
	}
	_, err := s.kubectl.RunWithInput(s.t.Context(), input, append([]string{"-n", s.namespace}, args...)...)
	return err
}

func (s *scene) run(args ...string) {
	s.t.Helper()
	testkit.Must(s.t, s.try("", args...))
}

func (s *scene) apply(manifest string) {
	s.t.Helper()
	testkit.Must(s.t, s.try(manifest, "apply", "-f", "-"))
}

// start runs kubectl in the background.
func (s *scene) start(input string, args ...string) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.try(input, args...) }()
	return done
}

// configure sets the scene's one initializer or check. More has further fields of it.
func (s *scene) configure(list string, resource schema.GroupVersionResource, more string) {
	s.t.Helper()
	s.apply(fmt.Sprintf(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: %s}, %s: [{name: %s,
  rules: [{apiGroups: [%q], apiVersions: [%q], resources: [%q]}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, %[7]s}]}`,
		s.namespace, list, step, resource.Group, resource.Version, resource.Resource, more))
}

func (s *scene) gate(resource schema.GroupVersionResource) {
	s.t.Helper()
	s.configure("initializers", resource, "")
}

func (s *scene) in(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	if resource == namespaces {
		return s.all.Resource(resource)
	}
	return s.all.Resource(resource).Namespace(s.namespace)
}

// list returns the objects that are not being deleted.
func (s *scene) list(resource schema.GroupVersionResource, selector string) []unstructured.Unstructured {
	s.t.Helper()
	list, err := s.in(resource).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	testkit.Must(s.t, err)
	return slices.DeleteFunc(list.Items, func(obj unstructured.Unstructured) bool { return obj.GetDeletionTimestamp() != nil })
}

// await returns the selected objects once there are so many.
func (s *scene) await(n int, resource schema.GroupVersionResource, selector string) (found []unstructured.Unstructured) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if found = s.list(resource, selector); len(found) != n {
			return fmt.Errorf("there are %d %s with %q, want %d", len(found), resource.Resource, selector, n)
		}
		return nil
	})
	return found
}

const (
	pending = initialization.Label
	visible = "!" + initialization.Label
	counted = initialization.CountedLabel
)

// answer has an initializer edit a pending object, or reject it with the reason that edit returns.
func (s *scene) answer(resource schema.GroupVersionResource, name string, edit func(*unstructured.Unstructured) error) (err error) {
	s.t.Helper()
	testkit.Until(s.t, "the answer meets no conflict", func() bool {
		var obj *unstructured.Unstructured
		obj, err = s.in(resource).Get(s.t.Context(), name, metav1.GetOptions{})
		testkit.Must(s.t, err)
		if reason := edit(obj); reason != nil {
			testkit.Must(s.t, initialization.Reject(obj, step, reason))
		} else {
			testkit.Must(s.t, initialization.Complete(obj, step))
		}
		_, err = s.in(resource).Update(s.t.Context(), obj, metav1.UpdateOptions{})
		return !apierrors.IsConflict(err)
	})
	return err
}

func accept(*unstructured.Unstructured) error { return nil }
func reject(*unstructured.Unstructured) error { return errors.New("no") }

func addSidecar(cpu string) func(*unstructured.Unstructured) error {
	return func(pod *unstructured.Unstructured) error {
		containers, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
		return unstructured.SetNestedSlice(pod.Object, append(containers, map[string]any{
			"name": "sidecar", "image": "sidecar", "resources": map[string]any{"requests": map[string]any{"cpu": cpu}},
		}), "spec", "containers")
	}
}

// template is a pod template of 100m.
func template(app string) string {
	return fmt.Sprintf("{metadata: {labels: {app: %s}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 100m}}}]}}", app)
}

// replicated is a Deployment, a ReplicaSet or a StatefulSet.
func replicated(kind, name string, replicas int, more string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[2]s}}, template: %[4]s, %s}}",
		kind, name, replicas, template(name), more)
}

// settle returns when the controllers have acted on all that they had seen: they have given a later Deployment its pod.
func (s *scene) settle() {
	s.t.Helper()
	other := *s
	other.namespace = metav1.NamespacePublic
	name := "after-" + strings.ToLower(rand.Text()[:8])
	other.awaitAccount()
	other.apply(replicated("Deployment", name, 1, ""))
	other.awaitScheduled(1, "app="+name)
}

func (s *scene) awaitScheduled(n int, selector string) (found []corev1.Pod) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		list, err := s.client.CoreV1().Pods(s.namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector, FieldSelector: "spec.nodeName=node"})
		if err != nil {
			return err
		}
		if found = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }); len(found) != n {
			return fmt.Errorf("%d pods with %q are scheduled, want %d", len(found), selector, n)
		}
		return nil
	})
	return found
}

// limit gives the scene a quota, and waits until it is counted.
func (s *scene) limit(hard string) {
	s.t.Helper()
	s.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {" + hard + "}}}")
	testkit.Until(s.t, "the quota is counted", func() bool {
		q := s.quota()
		return len(q.Status.Used) == len(q.Spec.Hard) && equality.Semantic.DeepEqual(q.Status.Hard, q.Spec.Hard)
	})
}

func (s *scene) quota() *corev1.ResourceQuota {
	s.t.Helper()
	q, err := s.client.CoreV1().ResourceQuotas(s.namespace).Get(s.t.Context(), "quota", metav1.GetOptions{})
	testkit.Must(s.t, err)
	return q
}

func (s *scene) used(name corev1.ResourceName) string {
	s.t.Helper()
	amount := s.quota().Status.Used[name]
	return amount.String()
}

// fails ends the test unless err has the text.
func (s *scene) fails(err error, text string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.t.Fatalf("got %v, want an error with %q", err, text)
	}
}
