// +k8s:deepcopy-gen=package
// +groupName=vestibule.dev

// Package v1alpha1 holds the types of the vestibule.dev API group.
package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// SchemeGroupVersion is the group and version of these types.
var SchemeGroupVersion = schema.GroupVersion{Group: "vestibule.dev", Version: "v1alpha1"}
