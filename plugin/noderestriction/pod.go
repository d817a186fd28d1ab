package noderestriction

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

func boundTo(self string, pod *corev1.Pod) (violations adapter.Violations) {
	if pod.Spec.NodeName != self {
		violations.Add(field.NewPath("spec", "nodeName"), "node %q may not write a pod that is bound to %q", self, pod.Spec.NodeName)
	}
	return violations
}

func statusUpdate(self string, pod, old *corev1.Pod) adapter.Violations {
	violations := boundTo(self, old)
	for _, key := range changedKeys(pod.Labels, old.Labels) {
		violations.Add(field.NewPath("metadata", "labels").Key(key), "node %q may not change a pod's labels", self)
	}
	// A node may read the claims that these name, and the scheduler trusts what they allocate.
	if !equality.Semantic.DeepEqual(pod.Status.ResourceClaimStatuses, old.Status.ResourceClaimStatuses) {
		violations.Add(field.NewPath("status", "resourceClaimStatuses"), "node %q may not change a pod's resource claims", self)
	}
	if !equality.Semantic.DeepEqual(pod.Status.ExtendedResourceClaimStatus, old.Status.ExtendedResourceClaimStatus) {
		violations.Add(field.NewPath("status", "extendedResourceClaimStatus"), "node %q may not change a pod's resource claims", self)
	}
	if !equality.Semantic.DeepEqual(pod.Status.NodeAllocatableResourceClaimStatuses, old.Status.NodeAllocatableResourceClaimStatuses) {
		violations.Add(field.NewPath("status", "nodeAllocatableResourceClaimStatuses"), "node %q may not change a pod's resource claims", self)
	}
	return violations
}

// mirrorPod judges a pod that node self creates. The UID is that of its Node.
func mirrorPod(self string, uid types.UID, pod *corev1.Pod) adapter.Violations {
	violations := boundTo(self, pod)
	if _, ok := pod.Annotations[corev1.MirrorPodAnnotationKey]; !ok {
		violations.Add(field.NewPath("metadata", "annotations").Key(corev1.MirrorPodAnnotationKey), "is required: node %q may create only mirror pods", self)
	}
	if len(pod.OwnerReferences) == 0 {
		violations.Add(field.NewPath("metadata", "ownerReferences"), "is required: a mirror pod's owner is Node %q", self)
	}
	for i, owner := range pod.OwnerReferences {
		if i > 0 || owner.APIVersion != "v1" || owner.Kind != "Node" || owner.Name != self || owner.UID != uid ||
			!ptr.Deref(owner.Controller, false) || ptr.Deref(owner.BlockOwnerDeletion, false) {
			violations.Add(field.NewPath("metadata", "ownerReferences").Index(i), "a mirror pod's one owner is Node %q, with its UID, as controller and without blockOwnerDeletion", self)
		}
	}
	for _, at := range references(&pod.Spec) {
		violations.Add(at, "node %q may not create a pod that refers to another API object", self)
	}
	return violations
}

// references returns the fields of a pod that name other API objects. A node may read whatever its pods name.
func references(pod *corev1.PodSpec) []*field.Path {
	var paths []*field.Path
	note := func(refers bool, at *field.Path) {
		if refers {
			paths = append(paths, at)
		}
	}
	spec := field.NewPath("spec")
	note(pod.ServiceAccountName != "" || pod.DeprecatedServiceAccount != "", spec.Child("serviceAccountName"))
	note(len(pod.ImagePullSecrets) > 0, spec.Child("imagePullSecrets"))
	note(len(pod.ResourceClaims) > 0, spec.Child("resourceClaims"))
	for c := range (workload.View{Pod: pod}).Containers() {
		for i, from := range c.EnvFrom {
			note(from.ConfigMapRef != nil || from.SecretRef != nil, c.Path(spec).Child("envFrom").Index(i))
		}
		for i, env := range c.Env {
			from := env.ValueFrom
			note(from != nil && (from.ConfigMapKeyRef != nil || from.SecretKeyRef != nil), c.Path(spec).Child("env").Index(i))
		}
	}
	for i, v := range pod.Volumes {
		note(volumeRefers(v.VolumeSource), spec.Child("volumes").Index(i))
	}
	return paths
}

func volumeRefers(v corev1.VolumeSource) bool {
	return v.Secret != nil || v.ConfigMap != nil || v.PersistentVolumeClaim != nil || v.Ephemeral != nil ||
		v.CSI != nil || v.Glusterfs != nil || v.AzureFile != nil ||
		v.CephFS != nil && v.CephFS.SecretRef != nil ||
		v.Cinder != nil && v.Cinder.SecretRef != nil ||
		v.FlexVolume != nil && v.FlexVolume.SecretRef != nil ||
		v.ISCSI != nil && v.ISCSI.SecretRef != nil ||
		v.RBD != nil && v.RBD.SecretRef != nil ||
		v.ScaleIO != nil && v.ScaleIO.SecretRef != nil ||
		v.StorageOS != nil && v.StorageOS.SecretRef != nil ||
		v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
			s.DownwardAPI = nil // the one source that names no object
			return s != corev1.VolumeProjection{}
		})
}
