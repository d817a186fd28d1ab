// +k8s:deepcopy-gen=package
// +groupName=sample.vestibule.dev

// Package api holds the internal version of the sample API, which admission plugins and storage see.
package api
