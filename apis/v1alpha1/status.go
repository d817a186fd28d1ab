package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The conditions of an InitializerConfiguration.
const (
	// ConditionReady is true if every step is valid, and names resources and fields that some server has, and that can wait for it.
	ConditionReady = "Ready"
	// ConditionWatched is true if someone has watched for every step that needs it, on each of its resources.
	ConditionWatched = "Watched"
)

// The reasons of those conditions.
const (
	ReasonInForce          = "InForce"
	ReasonInvalid          = "Invalid"
	ReasonResourceNotFound = "ResourceNotFound"
	ReasonFieldNotFound    = "FieldNotFound"
	ReasonFieldCannotWait  = "FieldCannotWait"
	ReasonWatched          = "Watched"
	ReasonNeverWatched     = "NeverWatched"
	ReasonNoResources      = "NoResources"
)

// InitializerConfigurationStatus is what all the servers that follow a configuration have found, together.
type InitializerConfigurationStatus struct {
	// ObservedGeneration is the generation that the rest describes.
	ObservedGeneration int64 `json:"observedGeneration"`
	// Conditions sum up the steps. They are Ready and Watched.
	Conditions []metav1.Condition `json:"conditions"`
	// Matches names the resources that are gated, in short, for people.
	Matches string `json:"matches"`
	// Initializers has one item for each initializer, in the same order.
	Initializers []StepStatus `json:"initializers"`
	// Checks has one item for each check, in the same order.
	Checks []StepStatus `json:"checks"`
}

// StepStatus is what the servers have found about one step.
type StepStatus struct {
	// Name is the step's.
	Name string `json:"name"`
	// Resources are what its rules match on some server, as resource.group. A rule for all resources appears as it was written.
	Resources []string `json:"resources,omitempty"`
	// Watched are the resources on which someone has watched for the step, or nobody needs to.
	Watched []string `json:"watched,omitempty"`
	// UnknownFields are those of a check's fields that a resource lacks. The check guards the default there.
	UnknownFields []string `json:"unknownFields,omitempty"`
	// Error says why the step is invalid.
	Error string `json:"error,omitempty"`
}
