// +k8s:deepcopy-gen=package
// +groupName=vestibule.dev

// Package v1alpha1 holds the types of the vestibule.dev API group.
package v1alpha1
