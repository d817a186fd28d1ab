// +k8s:deepcopy-gen=package

// Package v1 has the API group example.com.
package v1
