//go:build e2e

package plugins

import (
	"flag"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var seed = flag.Uint64("seed", 1, "The seed of the random objects.")

// dice makes objects that are nearly always valid, with values at and around the bounds in testdata.
type dice struct{ *rand.Rand }

func newDice() dice { return dice{rand.New(rand.NewPCG(*seed, 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) pod(name string, container func(name string) corev1.Container) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for i := range 1 + d.IntN(3) {
		pod.Spec.Containers = append(pod.Spec.Containers, container(fmt.Sprint("c", i)))
	}
	for i := range pick(d, 0, 0, 1, 2) {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, container(fmt.Sprint("i", i)))
	}
	return pod
}

func (d dice) presentPod(name string) *corev1.Pod {
	bestEffort := d.oneIn(5)
	pod := d.pod(name, func(name string) corev1.Container {
		c := corev1.Container{Name: name, Image: pick(d, "app", "app:1", "db:2"), ImagePullPolicy: pick(d, "", corev1.PullAlways, corev1.PullNever, corev1.PullIfNotPresent)}
		if !bestEffort {
			c.Resources = d.resources()
		}
		return c
	})
	for i := range pod.Spec.InitContainers {
		if d.oneIn(2) {
			pod.Spec.InitContainers[i].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
	}
	if d.oneIn(10) {
		pod.Spec.Resources = new(d.resources())
	}
	for range pick(d, 0, 0, 1, 2, 4) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, d.toleration())
	}
	if d.oneIn(4) {
		term := func() corev1.PodAffinityTerm {
			return corev1.PodAffinityTerm{TopologyKey: pick(d, corev1.LabelHostname, corev1.LabelHostname, corev1.LabelTopologyZone)}
		}
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term()}},
			PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution:  []corev1.PodAffinityTerm{term(), term()}[d.IntN(3):],
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term()}},
			},
		}
	}
	return pod
}

func (d dice) resources() corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, ladder := range []struct {
		name  corev1.ResourceName
		steps []string
	}{
		{corev1.ResourceCPU, []string{"0", "99m", "100m", "100m", "250m", "250m", "400m", "500m", "500m", "1", "1", "1001m"}},
		{corev1.ResourceMemory, []string{"0", "64Mi", "64Mi", "100M", "128Mi", "128Mi", "256Mi", "256Mi", "1G", "1Gi", "1Gi", "1073741825"}},
	} {
		request := d.IntN(len(ladder.steps))
		limit := min(request+d.IntN(4), len(ladder.steps)-1)
		if d.oneIn(2) {
			r.Requests[ladder.name] = resource.MustParse(ladder.steps[request])
		}
		if !d.oneIn(3) {
			r.Limits[ladder.name] = resource.MustParse(ladder.steps[limit])
		}
	}
	return r
}

func (d dice) toleration() corev1.Toleration {
	t := corev1.Toleration{
		Key:      pick(d, "", "gpu", "gpu", "team", "team", corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeMemoryPressure),
		Operator: pick(d, "", corev1.TolerationOpEqual, corev1.TolerationOpExists),
		Effect:   pick(d, "", corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute),
	}
	if t.Key == "" {
		t.Operator = corev1.TolerationOpExists
	}
	if t.Operator != corev1.TolerationOpExists {
		t.Value = pick(d, "", "a", "a", "b")
	}
	if t.Effect == corev1.TaintEffectNoExecute {
		t.TolerationSeconds = pick(d, nil, new(int64(0)), new(int64(60)), new(int64(900)))
	}
	return t
}

func (d dice) claim(name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: pick(d, nil, nil, new(""), new("plain")),
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceStorage: resource.MustParse(pick(d, "1G", "1Gi", "5Gi", "10Gi", "10737418241", "7Ei")),
			}},
		},
	}
	if claim.Spec.StorageClassName == nil && d.oneIn(3) {
		claim.Annotations = map[string]string{corev1.BetaStorageClassAnnotation: pick(d, "", "plain")}
	}
	return claim
}

// removedPod has only fields that Kubernetes 1.9 knows.
func (d dice) removedPod(name string) *corev1.Pod {
	volumes := pick(d, nil, nil, []corev1.Volume{{Name: "cache"}}, []corev1.Volume{{Name: "own"}},
		[]corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s"}}}},
		[]corev1.Volume{{Name: "keys", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "s"}}}})
	id := func() *int64 { return pick(d, nil, nil, nil, new(int64(0)), new(int64(1000))) }
	label := func() *corev1.SELinuxOptions {
		return pick(d, nil, nil, nil, &corev1.SELinuxOptions{}, &corev1.SELinuxOptions{Level: "s0"})
	}
	pod := d.pod(name, func(name string) corev1.Container {
		c := corev1.Container{Name: name, Image: "app:1"}
		if d.oneIn(12) {
			c.SecurityContext = &corev1.SecurityContext{RunAsUser: id(), SELinuxOptions: label(), RunAsNonRoot: new(true)}
		}
		// Kubernetes 1.9 left init containers out of presets, so they must not cause a conflict.
		if name[0] == 'i' {
			return c
		}
		if d.oneIn(2) {
			c.Env = []corev1.EnvVar{{Name: pick(d, "OWN", "PORT", "DB"), Value: pick(d, "80", "80", "81")}}
		}
		if d.oneIn(4) {
			c.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "own"}}}}
		}
		if volumes != nil && d.oneIn(2) {
			c.VolumeMounts = []corev1.VolumeMount{{Name: volumes[0].Name, MountPath: pick(d, "/cache", "/keys", "/own")}}
		}
		return c
	})
	pod.Spec.Volumes = volumes
	pod.Labels = map[string]string{"role": pick(d, "web", "web", "other"), "tier": pick(d, "db", "clash", "other", "other")}
	if d.oneIn(10) {
		pod.Annotations = map[string]string{"podpreset.admission.kubernetes.io/exclude": pick(d, "true", "false")}
	}
	if d.oneIn(5) {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: id(), FSGroup: id(), SELinuxOptions: label(), SupplementalGroups: pick(d, nil, nil, nil, []int64{0})}
	}
	return pod
}
