package v1alpha1

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// InitializerConfigurations is the resource that stores InitializerConfiguration objects.
var InitializerConfigurations = SchemeGroupVersion.WithResource("initializerconfigurations")

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// InitializerConfiguration says which new objects wait for which initializers.
type InitializerConfiguration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Initializers run in this order, after those of configurations whose names sort earlier.
	Initializers []Initializer `json:"initializers,omitempty"`

	// Status is written by the servers that follow the configuration.
	Status InitializerConfigurationStatus `json:"status,omitzero"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// InitializerConfigurationList is what a list of InitializerConfigurations returns.
type InitializerConfigurationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []InitializerConfiguration `json:"items"`
}

// Initializer names a controller and the creates that wait for it.
type Initializer struct {
	// Name is a domain of three or more segments, 63 characters at most.
	Name string `json:"name"`
	// Rules select resources. Any one may match; a rule for one version matches every version.
	Rules []admissionregistrationv1.Rule `json:"rules,omitempty"`
	// NamespaceSelector narrows the rules as it does for a webhook.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// ObjectSelector narrows the rules as it does for a webhook.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`
	// MatchConditions narrow the rules as they do for a webhook.
	MatchConditions []admissionregistrationv1.MatchCondition `json:"matchConditions,omitempty"`
	// TimeoutSeconds counts from when the step reaches the head. The default is 300, the most 7 days.
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`
	// FailurePolicy is what a timeout does: Fail (the default) fails the object, Ignore skips the step.
	FailurePolicy admissionregistrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	// Subjects, if set, are the only ones who may take this step, besides system:masters.
	Subjects []rbacv1.Subject `json:"subjects,omitempty"`
}
