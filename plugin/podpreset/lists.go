package podpreset

import (
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
)

var (
	envList = list[corev1.EnvVar]{
		field:    "env",
		of:       func(p *preset) []corev1.EnvVar { return p.Spec.Env },
		clash:    func(a, b *corev1.EnvVar) bool { return a.Name == b.Name },
		same:     func(a, b *corev1.EnvVar) bool { return *a == *b || equal(defaultedEnv(a), defaultedEnv(b)) },
		name:     func(e *corev1.EnvVar) string { return e.Name },
		copyInto: (*corev1.EnvVar).DeepCopyInto,
	}
	// Sources have no name, so they never conflict.
	envFromList = list[corev1.EnvFromSource]{
		of:       func(p *preset) []corev1.EnvFromSource { return p.Spec.EnvFrom },
		clash:    equal[corev1.EnvFromSource],
		same:     equal[corev1.EnvFromSource],
		copyInto: (*corev1.EnvFromSource).DeepCopyInto,
	}
	mountList = list[corev1.VolumeMount]{
		field:    "volumeMounts",
		of:       func(p *preset) []corev1.VolumeMount { return p.Spec.VolumeMounts },
		clash:    func(a, b *corev1.VolumeMount) bool { return a.Name == b.Name || a.MountPath == b.MountPath },
		same:     equal[corev1.VolumeMount],
		name:     func(m *corev1.VolumeMount) string { return m.Name + " at " + m.MountPath },
		copyInto: (*corev1.VolumeMount).DeepCopyInto,
	}
	volumeList = list[corev1.Volume]{
		field:    "volumes",
		of:       func(p *preset) []corev1.Volume { return p.Spec.Volumes },
		clash:    func(a, b *corev1.Volume) bool { return a.Name == b.Name },
		same:     func(a, b *corev1.Volume) bool { return equal(defaultedVolume(a), defaultedVolume(b)) },
		name:     func(v *corev1.Volume) string { return v.Name },
		copyInto: (*corev1.Volume).DeepCopyInto,
	}
)

func equal[T any](a, b *T) bool { return equality.Semantic.DeepEqual(a, b) }

// A Pod is defaulted before admission and a preset never is, so entries are compared with the
// defaults of Kubernetes' built-in sources applied to both.

func defaultedEnv(env *corev1.EnvVar) *corev1.EnvVar {
	env = env.DeepCopy()
	if env.ValueFrom != nil {
		defaultFieldRef(env.ValueFrom.FieldRef)
	}
	return env
}

func defaultedVolume(volume *corev1.Volume) *corev1.Volume {
	v := volume.DeepCopy()
	switch {
	case ptr.AllPtrFieldsNil(&v.VolumeSource):
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case v.HostPath != nil:
		setDefault(&v.HostPath.Type, corev1.HostPathUnset)
	case v.Image != nil && v.Image.PullPolicy == "":
		v.Image.PullPolicy = defaultPullPolicy(v.Image.Reference)
	case v.Secret != nil:
		setDefault(&v.Secret.DefaultMode, corev1.SecretVolumeSourceDefaultMode)
	case v.ConfigMap != nil:
		setDefault(&v.ConfigMap.DefaultMode, corev1.ConfigMapVolumeSourceDefaultMode)
	case v.DownwardAPI != nil:
		setDefault(&v.DownwardAPI.DefaultMode, corev1.DownwardAPIVolumeSourceDefaultMode)
		defaultFiles(v.DownwardAPI.Items)
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		setDefault(&v.Ephemeral.VolumeClaimTemplate.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case v.Projected != nil:
		setDefault(&v.Projected.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode)
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				defaultFiles(source.DownwardAPI.Items)
			}
			if source.ServiceAccountToken != nil {
				setDefault(&source.ServiceAccountToken.ExpirationSeconds, 3600)
			}
		}
	}
	return v
}

// defaultPullPolicy is Always for the tag latest, which an image with neither tag nor digest has.
func defaultPullPolicy(image string) corev1.PullPolicy {
	name, digest, _ := strings.Cut(image, "@")
	if _, tag, _ := strings.Cut(path.Base(name), ":"); tag == "latest" || tag == "" && digest == "" {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

func defaultFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		defaultFieldRef(file.FieldRef)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil && ref.APIVersion == "" {
		ref.APIVersion = "v1"
	}
}

func setDefault[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}
