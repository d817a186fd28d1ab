package api

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Workload describes a set of identical pods.
type Workload struct {
	metav1.TypeMeta
	metav1.ObjectMeta

	Spec   WorkloadSpec
	Status WorkloadStatus
}

// WorkloadSpec is the desired state of a Workload.
type WorkloadSpec struct {
	Replicas             int32
	Class                string
	Template             corev1.PodTemplateSpec
	VolumeClaimTemplates []corev1.PersistentVolumeClaim
}

// WorkloadStatus is the observed state of a Workload.
type WorkloadStatus struct {
	ObservedGeneration int64
	Replicas           int32
	ReadyReplicas      int32
	Conditions         []metav1.Condition
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// WorkloadList is a list of Workloads.
type WorkloadList struct {
	metav1.TypeMeta
	metav1.ListMeta

	Items []Workload
}
