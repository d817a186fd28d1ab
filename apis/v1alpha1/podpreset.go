package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodPresets is the resource that stores PodPreset objects.
var PodPresets = SchemeGroupVersion.WithResource("podpresets")

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// PodPreset adds settings to the new pods of its namespace that match its selector.
// Its name is part of an annotation's key, and so has 53 characters at most.
type PodPreset struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PodPresetSpec `json:"spec,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// PodPresetList is what a list of PodPresets returns.
type PodPresetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []PodPreset `json:"items"`
}

// PodPresetSpec has the fields of Kubernetes' settings.k8s.io/v1alpha1 PodPreset.
type PodPresetSpec struct {
	// Selector matches the pod's labels. An empty one matches every pod.
	Selector metav1.LabelSelector `json:"selector,omitempty"`
	// Env is added to each regular and init container.
	Env []corev1.EnvVar `json:"env,omitempty"`
	// EnvFrom is added to each regular and init container.
	EnvFrom []corev1.EnvFromSource `json:"envFrom,omitempty"`
	// Volumes are added to the pod.
	Volumes []corev1.Volume `json:"volumes,omitempty"`
	// VolumeMounts are added to each regular and init container.
	VolumeMounts []corev1.VolumeMount `json:"volumeMounts,omitempty"`
}
