//go:build e2e

package plugins

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const presentPlugins = "AlwaysPullImages,DefaultTolerationSeconds,LimitPodHardAntiAffinityTopology,LimitRanger,PodTolerationRestriction,DefaultStorageClass"

var dryRun = []string{metav1.DryRunAll}

// admitted is the part of an object that does not depend on the cluster.
type admitted[Spec any] struct {
	Annotations map[string]string
	Spec        Spec
}

type podRequest = func(*side) (admitted[corev1.PodSpec], error)

func podResult(pod *corev1.Pod, err error) (admitted[corev1.PodSpec], error) {
	return admitted[corev1.PodSpec]{pod.Annotations, pod.Spec}, err
}

func createPod(t *testing.T, namespace string, pod *corev1.Pod, dryRun ...string) podRequest {
	return func(s *side) (admitted[corev1.PodSpec], error) {
		return podResult(s.client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: dryRun}))
	}
}

func patchPod(t *testing.T, namespace, name, patch string, subresource ...string) podRequest {
	return func(s *side) (admitted[corev1.PodSpec], error) {
		return podResult(s.client.CoreV1().Pods(namespace).Patch(t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: dryRun}, subresource...))
	}
}

func plainPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c0", Image: "app:1"}}}}
}

func testPresentPlugins(t *testing.T, ours *side) {
	const seconds = "--default-unreachable-toleration-seconds=120"
	theirs := startSide(t, cluster.Config{Args: []string{"--enable-admission-plugins=" + presentPlugins, seconds}})
	objects, err := os.ReadFile("testdata/present.yaml")
	testkit.Must(t, err)
	theirs.apply(t, string(objects))
	ours.apply(t, string(objects))
	ours.serve(t, "--plugins="+presentPlugins, seconds, "--admission-control-config-file=testdata/admission.yaml")

	c := &comparison{t, theirs, ours, map[string]int{}}
	settle(c, "limitranger", createPod(t, "whole", plainPod("probe"), dryRun...))
	settle(c, "admitted", createPod(t, "defaults", plainPod("probe"), dryRun...))

	d := newDice()
	namespaces := []string{"free", "defaults", "derived", "ratio", "whole", "tolerant", "whitelisted", "overridden"}
	for i := range 600 {
		namespace, pod := pick(d, namespaces...), d.presentPod(fmt.Sprint("pod-", i))
		pod.Namespace = namespace
		if !check(c, "pod", pod, createPod(t, namespace, pod)) || !d.oneIn(2) {
			continue
		}
		update := pick(d,
			[]string{`{"metadata": {"labels": {"a": "b"}}}`},
			[]string{`{"spec": {"containers": [{"name": "c0", "image": "app:2"}]}}`},
			[]string{`{"spec": {"activeDeadlineSeconds": 5}}`},
			[]string{`{"spec": {"containers": [{"name": "c0", "resources": {"limits": {"cpu": "` + pick(d, "1", "1500m", "3") + `"}}}]}}`, "resize"},
		)
		check(c, "update", []any{pod, update}, patchPod(t, namespace, pod.Name, update[0], update[1:]...))
	}
	for i := range 150 {
		claim := d.claim(fmt.Sprint("claim-", i))
		claim.Namespace = pick(d, "free", "whole")
		check(c, "claim", claim, func(s *side) (admitted[corev1.PersistentVolumeClaimSpec], error) {
			got, err := s.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(t.Context(), claim, metav1.CreateOptions{DryRun: dryRun})
			return admitted[corev1.PersistentVolumeClaimSpec]{got.Annotations, got.Spec}, err
		})
	}
	c.covered(map[string]int{
		"pod admitted": 200, "pod limitranger": 50, "pod podtolerationrestriction": 10, "pod limitpodhardantiaffinitytopology": 10,
		"update admitted": 50, "claim admitted": 50, "claim limitranger": 15,
	})
	testIntendedDifferences(t, c)
}

// testIntendedDifferences keeps the differences that docs/reference/plugins.md names true.
func testIntendedDifferences(t *testing.T, c *comparison) {
	differ := func(name string, request podRequest, describe func(corev1.PodSpec, error) string, theirs, ours string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			for s, want := range map[*side]string{c.theirs: theirs, c.ours: ours} {
				pod, err := request(s)
				if got := describe(pod.Spec, err); got != want {
					return fmt.Errorf("%s: got %s, want %s from Kubernetes and %s from ours", name, got, theirs, ours)
				}
			}
			return nil
		})
	}
	code := func(_ corev1.PodSpec, err error) string {
		if status, ok := err.(apierrors.APIStatus); ok {
			return fmt.Sprint(status.Status().Code)
		}
		return fmt.Sprint(err)
	}

	check(c, "pod", "older", createPod(t, "tightened", plainPod("older")))
	differ("an ephemeral container",
		patchPod(t, "tightened", "older", `{"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug:1"}]}}`, "ephemeralcontainers"),
		func(pod corev1.PodSpec, err error) string {
			if err != nil {
				return err.Error()
			}
			return string(pod.EphemeralContainers[0].ImagePullPolicy)
		}, "IfNotPresent", "Always")

	for _, s := range []*side{c.theirs, c.ours} {
		s.apply(t, `
apiVersion: v1
kind: Namespace
metadata: {name: tightened, annotations: {scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "gpu"}]'}}`)
	}
	differ("a toleration outside the whitelist", createPod(t, "tightened", plainPod("newer"), dryRun...), code, "500", "403")
	differ("a label on an older pod", patchPod(t, "tightened", "older", `{"metadata": {"labels": {"a": "b"}}}`), code, "500", "<nil>")
	differ("a malformed annotation", createPod(t, "malformed", plainPod("pod"), dryRun...), code, "500", "403")
}
