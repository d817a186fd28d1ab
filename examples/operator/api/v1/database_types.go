package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// Finalizer keeps a Database until its volume is gone.
	Finalizer = "example.com/volume"
	// ConditionReady is true when a Database's volume and Secret are as its spec says.
	ConditionReady = "Ready"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Database is a volume in the database service, and a Secret of the same name with its password.
type Database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec   DatabaseSpec   `json:"spec"`
	Status DatabaseStatus `json:"status,omitzero"`
}

// DatabaseSpec is the desired state of a Database.
type DatabaseSpec struct {
	// SizeMiB is the size of the volume. It can only grow.
	SizeMiB int64 `json:"sizeMiB"`
	// Version is that of the engine. It defaults to the service's newest.
	Version string `json:"version,omitempty"`
}

// DatabaseStatus is the observed state of a Database.
type DatabaseStatus struct {
	SizeMiB    int64              `json:"sizeMiB,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// DatabaseList is a list of Databases.
type DatabaseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Database `json:"items"`
}
