// +k8s:openapi-gen=true
// +k8s:openapi-model-package=dev.vestibule.sample.v1
// +k8s:deepcopy-gen=package
// +k8s:conversion-gen=github.com/vestibule/vestibule/internal/sample/api
// +k8s:defaulter-gen=TypeMeta
// +groupName=sample.vestibule.dev

// Package v1 is version v1 of the sample API.
package v1
