package v1alpha1

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// InitializerConfigurations is the resource that stores InitializerConfiguration objects.
var InitializerConfigurations = SchemeGroupVersion.WithResource("initializerconfigurations")

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// InitializerConfiguration says which new objects wait for which initializers, and which writes for which checks.
type InitializerConfiguration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Initializers run in this order, after those of configurations whose names sort earlier.
	Initializers []Initializer `json:"initializers,omitempty"`
	// Checks all run at the same time, after the initializers.
	Checks []Check `json:"checks,omitempty"`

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
	// Webhook, if set, is called for the step as a mutating admission webhook is, but for as long as TimeoutSeconds.
	Webhook *admissionregistrationv1.WebhookClientConfig `json:"webhook,omitempty"`
	// SideEffects, if it is None, lets the server call a webhook or a compiled-in function before it stores anything.
	SideEffects admissionregistrationv1.SideEffectClass `json:"sideEffects,omitempty"`
}

// Check names what must pass a create, and every later change of the fields that it guards.
// It has one answerer: Webhook, Subjects, or a function of its name that is compiled into the server.
type Check struct {
	// Name is a domain of three or more segments, 63 characters at most.
	Name string `json:"name"`
	// Rules select resources. Any one may match; a rule for one version matches every version.
	// Objects are compared in the first version that a rule names, or else in the storage version.
	Rules []admissionregistrationv1.Rule `json:"rules,omitempty"`
	// NamespaceSelector narrows the rules as it does for a webhook.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// ObjectSelector narrows the rules. An update that brings an object in or out needs the check.
	ObjectSelector *metav1.LabelSelector `json:"objectSelector,omitempty"`
	// MatchConditions narrow the rules. They see the old and the new object one at a time, as object.
	MatchConditions []admissionregistrationv1.MatchCondition `json:"matchConditions,omitempty"`
	// Fields are dotted paths into maps, such as spec.template. The default is everything but metadata and status.
	Fields []string `json:"fields,omitempty"`
	// TimeoutSeconds counts from when the check opens. The default is 300, the most 7 days.
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`
	// FailurePolicy is what a timeout does: Fail (the default) refuses the write, Ignore skips the check.
	FailurePolicy admissionregistrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	// Webhook is called as a validating admission webhook is, but for as long as TimeoutSeconds.
	Webhook *admissionregistrationv1.WebhookClientConfig `json:"webhook,omitempty"`
	// SideEffects, if it is None, lets the server call a webhook or a compiled-in function before it stores anything.
	SideEffects admissionregistrationv1.SideEffectClass `json:"sideEffects,omitempty"`
	// Subjects are the people or controllers who answer. None can answer for a write of their own.
	Subjects []rbacv1.Subject `json:"subjects,omitempty"`
	// Approvals is how many distinct users of Subjects must pass it. The default is 1.
	Approvals *int32 `json:"approvals,omitempty"`
}
