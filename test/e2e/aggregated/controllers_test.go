//go:build e2e

package aggregated

import (
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestNamespaceDeletion(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newSpace(t, "stalled")
	guarded := workload("guarded")
	guarded.Finalizers = []string{"example.com/never-seen"}
	s.createPending(guarded)
	held := inBackground(func() error {
		_, err := s.createOnce(host.User("alice"), "held")
		return err
	})
	s.await("held")

	testkit.Must(t, admin.CoreV1().Namespaces().Delete(ctx, s.name, metav1.DeleteOptions{}))
	if err := <-held; !apierrors.HasStatusCause(err, initialization.CauseDeleted) {
		t.Errorf("the creator got %v, want cause %s", err, initialization.CauseDeleted)
	}
	testkit.Eventually(t, func() error {
		_, err := admin.CoreV1().Namespaces().Get(ctx, s.name, metav1.GetOptions{})
		return testkit.Refusal(err, http.StatusNotFound, "")
	})
	if left, err := s.all.List(ctx, metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
		t.Errorf("these outlived their namespace: %v, %v", left, err)
	}
}

func TestGarbageCollection(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newSpace(t, "stalled")
	owners := admin.CoreV1().ConfigMaps(s.name)
	newOwner := func(name string) metav1.OwnerReference {
		owner, err := owners.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		testkit.Must(t, err)
		return *metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	}
	newDependent := func(name string, owner metav1.OwnerReference) *samplev1.Workload {
		w := workload(name)
		w.OwnerReferences = []metav1.OwnerReference{owner}
		return s.createPending(w)
	}
	remove := func(name string, policy metav1.DeletionPropagation) {
		testkit.Must(t, owners.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: &policy}))
		testkit.Eventually(t, func() error {
			_, err := owners.Get(ctx, name, metav1.GetOptions{})
			return testkit.Refusal(err, http.StatusNotFound, "")
		})
	}

	// An owner that is pending exists, as far as the collector can tell.
	parent := s.createPending(workload("parent"))
	newDependent("child", *metav1.NewControllerRef(parent, samplev1.SchemeGroupVersion.WithKind("Workload")))
	for _, name := range []string{"orphan", "foreground", "background"} {
		newDependent(name, newOwner(name))
	}

	// Once the newest is collected, the collector knows of all the others.
	remove("background", metav1.DeletePropagationBackground)
	s.awaitGone("background")

	remove("foreground", metav1.DeletePropagationForeground)
	if _, err := s.get("foreground"); !apierrors.IsNotFound(err) {
		t.Errorf("foreground deletion ended before its dependent: %v", err)
	}

	remove("orphan", metav1.DeletePropagationOrphan)
	testkit.Must(t, s.complete(host.Admin(), "orphan", "stalled"))
	if w, err := s.alice.Get(ctx, "orphan", metav1.GetOptions{}); err != nil || len(w.OwnerReferences) > 0 {
		t.Errorf("got %v, %v; want a revealed object without an owner", w, err)
	}

	_, err := s.get("child")
	testkit.Must(t, err)
	foreground := metav1.DeletePropagationForeground
	testkit.Must(t, s.alice.Delete(ctx, "parent", metav1.DeleteOptions{PropagationPolicy: &foreground}))
	s.awaitGone("parent")
	s.awaitGone("child")
	_, err = s.get("orphan")
	testkit.Must(t, err)
}

func TestQuotaCountsPendingObjects(t *testing.T) {
	t.Parallel()
	const key = "count/workloads.sample.vestibule.dev"
	ctx, s := t.Context(), newSpace(t, "stalled")
	quotas := admin.CoreV1().ResourceQuotas(s.name)
	used := func(want int64) func() error {
		return func() error {
			quota, err := quotas.Get(ctx, "q", metav1.GetOptions{})
			if got, counted := quota.Status.Used[key]; err == nil && (!counted || got.Value() != want) {
				return fmt.Errorf("the quota's usage is %v, want %d", quota.Status.Used, want)
			}
			return err
		}
	}
	apply(t, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: %s}, spec: {hard: {%s: "1"}}}`, s.name, key)
	testkit.Eventually(t, used(0))
	testkit.Eventually(t, s.gated(host.User("alice"), true))
	s.createPending(workload("a"))
	testkit.Eventually(t, func() error { // The server's watch of quotas may lag.
		_, err := s.all.Create(ctx, workload("b"), dryRun)
		return testkit.Refusal(err, http.StatusForbidden, "exceeded quota")
	})

	// Only a recount by the host's controller puts this right.
	testkit.Eventually(t, func() error {
		quota, err := quotas.Get(ctx, "q", metav1.GetOptions{})
		if err == nil {
			quota.Status.Used[key] = resource.MustParse("7")
			_, err = quotas.UpdateStatus(ctx, quota, metav1.UpdateOptions{})
		}
		return err
	})
	testkit.Eventually(t, used(1))
	_, err := s.all.Create(ctx, workload("b"), metav1.CreateOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusForbidden, "exceeded quota"))

	testkit.Must(t, s.alice.Delete(ctx, "a", metav1.DeleteOptions{}))
	testkit.Eventually(t, func() error {
		_, err := s.all.Create(ctx, workload("b"), metav1.CreateOptions{})
		return err
	})
}
