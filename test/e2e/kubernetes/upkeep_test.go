//go:build e2e

package kubernetes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestNamespaceIsFurnishedWhenItsCreateReturns(t *testing.T) {
	t.Parallel()
	for _, verdict := range []string{"accepted", "rejected"} {
		t.Run(verdict, func(t *testing.T) {
			t.Parallel()
			s := connect(t)
			s.gate(namespaces)
			own := "kubernetes.io/metadata.name=" + s.namespace
			created := s.start("", "create", "namespace", s.namespace)
			s.await(1, namespaces, own+","+pending)
			s.limit("pods: 3")
			s.run("create", "rolebinding", "team", "--clusterrole=edit", "--user=alice")
			testkit.Eventually(t, func() error {
				if err := s.try("", "create", "configmap", "early", "--as=alice"); err == nil || !strings.Contains(err.Error(), "waiting for initializer") {
					return fmt.Errorf("a write into the pending namespace gets: %w", err)
				}
				return nil
			})
			s.settle()
			s.fails(s.try("", "get", "serviceaccount", "default"), "not found")

			if verdict == "rejected" {
				testkit.Must(t, s.answer(namespaces, s.namespace, reject))
				s.fails(testkit.Receive(t, created), "rejected")
				testkit.Until(t, "it is gone", func() bool {
					_, err := s.in(namespaces).Get(t.Context(), s.namespace, metav1.GetOptions{})
					return apierrors.IsNotFound(err)
				})
				s.fails(s.try("", "get", "rolebinding", "team"), "not found")
				return
			}
			testkit.Must(t, s.answer(namespaces, s.namespace, accept))
			testkit.Must(t, testkit.Receive(t, created))
			testkit.Equal(t, "the quota's pods", "0", s.used(corev1.ResourcePods))
			s.run("create", "configmap", "first", "--as=alice")
			s.awaitAccount()
		})
	}
}

func TestQuotaCountsWhatControllersDoNotSee(t *testing.T) {
	s := newScene(t)
	s.limit("services: 1")
	s.gate(services)
	service := func(name string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {ports: [{port: 80}]}}"
	}
	created := s.start(service("one"), "create", "-f", "-")
	s.await(1, services, pending)
	s.limit("services: 1, pods: 5") // The controller counts again.
	testkit.Equal(t, "the services that are counted", "1", s.used(corev1.ResourceServices))
	s.fails(s.try(service("two"), "create", "-f", "-"), "exceeded quota")

	testkit.Must(t, s.answer(services, "one", reject))
	s.fails(testkit.Receive(t, created), "rejected")
	testkit.Until(t, "its share is free", func() bool { return s.used(corev1.ResourceServices) == "0" })
}

func TestPendingObjectsFollowTheirOwner(t *testing.T) {
	t.Parallel()
	for _, cascade := range []string{"background", "foreground", "orphan"} {
		t.Run(cascade, func(t *testing.T) {
			s := newScene(t)
			s.gate(replicaSets)
			s.apply(replicated("Deployment", "web", 1, ""))
			name := s.await(1, replicaSets, pending)[0].GetName()
			s.run("delete", "deployment", "web", "--cascade="+cascade)
			if cascade != "orphan" {
				s.await(0, replicaSets, "")
				return
			}
			testkit.Equal(t, "the owners", nil, s.await(1, replicaSets, pending)[0].GetOwnerReferences())
			testkit.Must(t, s.answer(replicaSets, name, accept))
			s.awaitScheduled(1, "app=web")
		})
	}
}

func TestPendingOwnerKeepsItsDependents(t *testing.T) {
	s := newScene(t)
	s.gate(deployments)
	created := s.start(replicated("Deployment", "web", 1, ""), "create", "-f", "-")
	owned := func(name string, uid types.UID) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {owned: 'yes'}, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: %[1]s, uid: %s}]}}", name, uid)
	}
	configMaps := corev1.SchemeGroupVersion.WithResource("configmaps")
	s.apply(owned("web", s.await(1, deployments, pending)[0].GetUID()))
	s.apply(owned("absent", "no-such-uid"))
	testkit.Equal(t, "what the collector has left", "web", s.await(1, configMaps, "owned")[0].GetName())
	testkit.Must(t, s.answer(deployments, "web", reject))
	s.fails(testkit.Receive(t, created), "rejected")
	s.await(0, configMaps, "owned")
}

func TestNamespaceDeletionTakesPendingObjects(t *testing.T) {
	s := newScene(t)
	s.gate(deployments)
	created := s.start(replicated("Deployment", "web", 1, ""), "create", "-f", "-")
	s.await(1, deployments, pending)
	s.run("delete", "namespace", s.namespace)
	s.fails(testkit.Receive(t, created), "was deleted")
}

// The tests below have the cluster to themselves.

func TestClusterHealsUnderADeadInitializer(t *testing.T) {
	s := newSerialScene(t)
	const everything = `rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}, {apiGroups: [vestibule.dev], apiVersions: ["*"], resources: [initializerconfigurations]}]`
	s.apply("{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: dead}, initializers: [{name: dead.example.com, " + everything +
		"}], checks: [{name: dead.example.com, subjects: [{kind: User, name: nobody}], " + everything + "}]}")
	testkit.Must(t, shared.APIServer.Kill())
	testkit.Must(t, shared.APIServer.Start(t.Context()))

	s.fails(s.try("", "create", "configmap", "held", "--from-literal=a=b", "--request-timeout=2s"), "not initialized yet")
	s.apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: a}}")
	s.apply("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: b}}")
	s.apply("{apiVersion: v1, kind: Node, metadata: {name: another}, spec: {unschedulable: true}}")
	s.apply("{apiVersion: v1, kind: Event, metadata: {name: note}, involvedObject: {namespace: " + s.namespace + "}}")
	s.settle() // A Deployment in a system namespace gets its pod.
	s.apply("{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: dead}, initializers: [], checks: []}")
	s.run("create", "configmap", "free")
	s.run("delete", "initializerconfiguration", "dead")
}

func TestKillInMidRollout(t *testing.T) {
	s := newSerialScene(t)
	s.gate(pods)
	const replicas = 12
	s.apply(replicated("Deployment", "web", replicas, ""))
	var answered []string
	testkit.Until(t, "some pods wait", func() bool { return len(s.list(pods, counted)) >= 3 })
	for _, pod := range s.list(pods, counted)[:2] {
		testkit.Must(t, s.answer(pods, pod.GetName(), addSidecar("100m")))
		answered = append(answered, pod.GetName())
	}
	testkit.Must(t, shared.APIServer.Kill())
	testkit.Must(t, shared.APIServer.Start(t.Context()))

	// A pod whose create was cut off is not counted, and is withdrawn.
	testkit.Until(t, "every replica is revealed", func() bool {
		for _, pod := range s.list(pods, counted) {
			testkit.Must(t, s.answer(pods, pod.GetName(), addSidecar("100m")))
		}
		return len(s.list(pods, visible)) >= replicas
	})
	for _, pod := range s.awaitScheduled(replicas, "app=web") {
		testkit.Equal(t, pod.Name+"'s containers", 2, len(pod.Spec.Containers))
		answered = slices.DeleteFunc(answered, func(name string) bool { return name == pod.Name })
	}
	testkit.Equal(t, "the pods that were revealed before the kill, and are gone", nil, answered)
	s.await(0, pods, pending)
}
