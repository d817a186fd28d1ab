package standalone_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func namespace(name string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: Namespace, metadata: {name: %q}}`, name)
}

func deleteNamespace(t *testing.T, c client, name string) {
	t.Helper()
	testkit.Must(t, c.CoreV1().Namespaces().Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func dropFinalizers(t *testing.T, obj *unstructured.Unstructured) {
	t.Helper()
	_, err := admin.resource(obj).Patch(t.Context(), obj.GetName(), types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	testkit.Must(t, err)
}

func TestNamespaceDeletionRemovesContent(t *testing.T) {
	t.Parallel()
	ns, other := admin.newNamespace(t), admin.newNamespace(t)
	content := []*unstructured.Unstructured{configMap(ns, "a"), widget(ns, "a"), workload(ns, "a", "a:1"), role(ns, "a", readConfigMaps)}
	for _, obj := range content {
		admin.mustCreate(t, obj)
	}
	kept := admin.mustCreate(t, configMap(other, "a"))

	deleteNamespace(t, admin, ns)
	admin.awaitGone(t, namespace(ns))
	for _, obj := range content {
		_, err := admin.get(t, obj)
		testkit.Must(t, testkit.Refusal(err, 404, "not found"))
	}
	_, err := admin.get(t, kept)
	testkit.Must(t, err)
	testkit.Eventually(t, func() error { return testkit.Refusal(admin.try(t, configMap(ns, "late")), 404, "namespaces") })
}

func TestNamespaceDeletionRemovesPendingObjects(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	optedIn := newClient(initialization.OptIn(shared.Admin()))
	content := []*unstructured.Unstructured{configMap(ns, "a"), widget(ns, "a"), workload(ns, "a", "a:1")}
	content[0].SetFinalizers([]string{"example.com/never-saw-it"})
	for _, obj := range content {
		obj.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
		if !initialization.IsPending(optedIn.mustCreate(t, obj)) {
			t.Fatalf("the %s is not pending", obj.GetKind())
		}
	}
	deleteNamespace(t, admin, ns)
	admin.awaitGone(t, namespace(ns))
	for _, obj := range content {
		_, err := optedIn.get(t, obj)
		testkit.Must(t, testkit.Refusal(err, 404, "not found"))
	}
}

func TestPendingNamespaceDropsItsFinalizers(t *testing.T) {
	t.Parallel()
	optedIn := newClient(initialization.OptIn(shared.Admin()))
	ns := object(`{apiVersion: v1, kind: Namespace, metadata: {name: never-revealed, finalizers: [example.com/a]}, spec: {finalizers: [example.com/b]}}`)
	ns.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
	optedIn.mustCreate(t, ns)
	deleteNamespace(t, admin, ns.GetName())
	optedIn.awaitGone(t, ns)
}

func TestNamespaceWaitsForFinalizers(t *testing.T) {
	t.Parallel()
	ns := namespace("finalized")
	held := widget(ns.GetName(), "held")
	for _, obj := range []*unstructured.Unstructured{ns, held} {
		obj.SetFinalizers([]string{"example.com/keep"})
		admin.mustCreate(t, obj)
	}
	await := func(what string, holds func(*corev1.Namespace) bool) {
		t.Helper()
		testkit.Eventually(t, func() error {
			got, err := admin.CoreV1().Namespaces().Get(t.Context(), ns.GetName(), metav1.GetOptions{})
			testkit.Must(t, err)
			if got.Status.Phase != corev1.NamespaceTerminating || !holds(got) {
				return fmt.Errorf("want a terminating namespace that %s, got %v", what, got)
			}
			return nil
		})
	}

	deleteNamespace(t, admin, ns.GetName())
	await("names the finalizer", func(n *corev1.Namespace) bool {
		return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NamespaceCondition) bool {
			return strings.Contains(c.Message, `widgets.example.com: "held" remains, with finalizers ["example.com/keep"]`)
		})
	})
	testkit.Must(t, testkit.Refusal(admin.try(t, configMap(ns.GetName(), "late")), 403, "being terminated"))

	dropFinalizers(t, held)
	await("is empty, and says nothing else", func(n *corev1.Namespace) bool { return len(n.Spec.Finalizers)+len(n.Status.Conditions) == 0 })
	dropFinalizers(t, ns)
	admin.awaitGone(t, ns)
}

func TestDefaultNamespaceStays(t *testing.T) {
	testkit.Must(t, testkit.Refusal(admin.CoreV1().Namespaces().Delete(t.Context(), "default", metav1.DeleteOptions{}), 403, "may not be deleted"))
	testkit.Must(t, testkit.Refusal(admin.RESTClient().Delete().AbsPath("/api/v1/namespaces").Do(t.Context()).Error(), 405, ""))
}

func TestDryRunLeavesNamespace(t *testing.T) {
	name := admin.newNamespace(t)
	testkit.Must(t, admin.CoreV1().Namespaces().Delete(t.Context(), name, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
	ns, err := admin.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
	testkit.Must(t, err)
	if ns.Status.Phase != corev1.NamespaceActive || ns.Labels[corev1.LabelMetadataName] != name {
		t.Errorf("got %v, want an active namespace that is labelled with its name", ns)
	}
}
