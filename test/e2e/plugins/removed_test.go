//go:build e2e

package plugins

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// presetEffect is what presets change in a pod. Its other fields are defaulted differently in 1.9.
type presetEffect struct {
	Presets    []string
	Volumes    []corev1.Volume
	Containers []corev1.Container
}

// effectOf leaves out two intended differences: 1.9 skips init containers, and applies several presets in any order.
func effectOf(pod admitted[corev1.PodSpec]) (effect presetEffect) {
	for key := range pod.Annotations {
		if name, found := strings.CutPrefix(key, "podpreset.admission.kubernetes.io/podpreset-"); found {
			effect.Presets = append(effect.Presets, name)
		}
	}
	effect.Volumes = pod.Spec.Volumes
	for _, c := range pod.Spec.Containers {
		effect.Containers = append(effect.Containers, corev1.Container{Env: c.Env, EnvFrom: c.EnvFrom, VolumeMounts: c.VolumeMounts})
	}
	if len(effect.Presets) > 1 {
		slices.Sort(effect.Presets)
		slices.SortFunc(effect.Volumes, func(a, b corev1.Volume) int { return cmp.Compare(a.Name, b.Name) })
		for _, c := range effect.Containers {
			slices.SortFunc(c.Env, func(a, b corev1.EnvVar) int { return cmp.Compare(a.Name, b.Name) })
			slices.SortFunc(c.VolumeMounts, func(a, b corev1.VolumeMount) int { return cmp.Compare(a.Name, b.Name) })
		}
	}
	return effect
}

func testRemovedPlugins(t *testing.T, ours *side) {
	const namespace, plugins = metav1.NamespaceDefault, "SecurityContextDeny,PodPreset,DenyEscalatingExec"
	theirs := startSide(t, cluster.Config{Legacy: true, Args: []string{"--admission-control=" + plugins, "--runtime-config=settings.k8s.io/v1alpha1=true"}})
	ours.serve(t, "--plugins="+plugins)

	presets, err := os.ReadFile("testdata/presets.yaml")
	testkit.Must(t, err)
	documents, err := manifest.Documents(strings.NewReader(string(presets)))
	testkit.Must(t, err)
	for _, document := range documents {
		testkit.Must(t, theirs.client.CoreV1().RESTClient().Post().AbsPath("/apis/settings.k8s.io/v1alpha1/namespaces", namespace, "podpresets").Body(document).Do(t.Context()).Error())
	}
	ours.apply(t, strings.ReplaceAll(string(presets), "settings.k8s.io/", "vestibule.dev/"))

	c := &comparison{t, theirs, ours, map[string]int{}}
	create := func(pod *corev1.Pod) func(*side) (presetEffect, error) {
		return func(s *side) (presetEffect, error) {
			got, err := createPod(t, namespace, pod)(s)
			effect := effectOf(got)
			if s == ours && err == nil {
				c.outcomes[fmt.Sprint(len(effect.Presets), " presets")]++
			}
			return effect, err
		}
	}
	// The file's last preset matches this pod, so a side that applies it has the others.
	probe := plainPod("")
	probe.GenerateName, probe.Labels = "probe-", map[string]string{"tier": "db"}
	for _, s := range []*side{theirs, ours} {
		testkit.Eventually(t, func() error {
			if effect, err := create(probe)(s); err != nil || len(effect.Presets) > 0 {
				return err
			}
			return fmt.Errorf("%s applies no preset", s.URL)
		})
	}
	probe.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: new(int64(1))}
	settle(c, "securitycontextdeny", create(probe))

	d := newDice()
	for i := range 300 {
		pod := d.removedPod(fmt.Sprint("pod-", i))
		check(c, "pod", pod, create(pod))
	}
	c.covered(map[string]int{"pod securitycontextdeny": 40, "0 presets": 40, "1 presets": 40, "2 presets": 5})

	// No pod has a node, so a connection that admission allows ends in a 400 and reaches nothing.
	for name, edit := range map[string]func(*corev1.PodSpec){
		"plain":    func(*corev1.PodSpec) {},
		"host-pid": func(pod *corev1.PodSpec) { pod.HostPID = true },
		"host-ipc": func(pod *corev1.PodSpec) { pod.HostIPC = true },
		"privileged": func(pod *corev1.PodSpec) {
			pod.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		},
	} {
		pod := plainPod(name)
		edit(&pod.Spec)
		check(c, "pod", pod, create(pod))
		for _, subresource := range []string{"exec", "attach"} {
			for _, s := range []*side{theirs, ours} {
				err := s.client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(name).SubResource(subresource).
					Param("stdout", "true").Do(t.Context()).Error()
				if apierrors.IsBadRequest(err) != (name == "plain") || apierrors.IsForbidden(err) != (name != "plain") {
					t.Errorf("%s of pod %s on %s: got error %v", subresource, name, s.URL, err)
				}
			}
		}
	}
}
