package initialization

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// ReasonUninitialized is the reason with which a GET of a pending object is answered.
	ReasonUninitialized metav1.StatusReason = "Uninitialized"
	// ReasonLoadingConfiguration refuses a create while the server cannot tell which initializers apply. Retry it.
	ReasonLoadingConfiguration metav1.StatusReason = "LoadingConfiguration"
)

// Test for these with k8s.io/apimachinery/pkg/api/errors.HasStatusCause.
// Where a cause concerns one initializer or check, its Field is the name of that.
const (
	// CauseUninitialized means that the object is, or until its withdrawal was, still waiting.
	CauseUninitialized metav1.CauseType = "Uninitialized"
	// CauseWithdrawn means that a generateName object was removed because its creator stopped waiting.
	CauseWithdrawn metav1.CauseType = "Withdrawn"
	// CauseRejected means that an initializer failed the object.
	CauseRejected metav1.CauseType = "InitializerRejected"
	// CauseDenied means that admission refused the finished object, which has therefore failed.
	// Both the creator and the initializer that wrote last get it.
	CauseDenied metav1.CauseType = "DeniedAtReveal"
	// CauseTimedOut means that a step ran out of time under failurePolicy Fail.
	CauseTimedOut metav1.CauseType = "InitializerTimedOut"
	// CauseDeleted means that someone deleted the object while its create was held.
	CauseDeleted metav1.CauseType = "DeletedWhileInitializing"
	// CauseCheckRejected means that a check refused the create or the change.
	CauseCheckRejected metav1.CauseType = "CheckRejected"
	// CauseCheckTimedOut means that a check ran out of time under failurePolicy Fail.
	CauseCheckTimedOut metav1.CauseType = "CheckTimedOut"
	// CauseStaged, with 504, means that the change still waits, and takes effect if it is sent again once it has passed.
	// With 403 it means that another user's change is in the way.
	CauseStaged metav1.CauseType = "Staged"
	// CauseSuperseded means that the change was replaced or withdrawn while its request was held.
	CauseSuperseded metav1.CauseType = "Superseded"
	// CauseConfigurationPending means that the configuration has not loaded yet.
	CauseConfigurationPending metav1.CauseType = "InitializerConfigurationPending"
	// CauseConfigurationFailure means that the last attempt to load the configuration failed.
	CauseConfigurationFailure metav1.CauseType = "InitializerConfigurationFailure"
)
