package initialization

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vestibule/vestibule/internal/codec/metadata"
)

const (
	// Annotation holds a pending object's State as JSON.
	Annotation = "vestibule.dev/initializers"
	// Label holds the name of the initializer whose turn it is. An object is pending while it has this label.
	Label = "vestibule.dev/pending"
	// CountedLabel is on a pending object, in kube-apiserver, that the controller which created it can see.
	CountedLabel = "vestibule.dev/counted"
	// CleanupFinalizerPrefix, followed by an initializer's name, is a finalizer that the server
	// removes at the reveal. It holds the object only if that fails or is deleted while pending.
	CleanupFinalizerPrefix = "cleanup.vestibule.dev/"

	// Format is the latest version of the State that this release reads. It writes that for an object with checks, and 1 for any other.
	Format = 2

	// MaxSteps is the most steps that one object can have, done and pending together.
	MaxSteps = 32
	// MaxMessageBytes is the longest progress message.
	MaxMessageBytes = 1024
	// MaxResultBytes is the largest result, as JSON.
	MaxResultBytes = 8192
)

// State is how far a pending object has come. Clients write the names in Pending,
// Message and Result, and echo Token. The server restores everything else.
type State struct {
	// Format changes when a release that lacks a new field would misread the state. If it is absent, it is 1.
	Format int `json:"format,omitempty"`
	// Pending lists the steps to come. The first, the head, is running.
	Pending []Step `json:"pending"`
	// Message is the head's progress, for people.
	Message string `json:"message,omitempty"`
	// Result is set once the object has failed. It is final.
	Result *metav1.Status `json:"result,omitempty"`
	// Token identifies this step of this object.
	Token string `json:"token,omitempty"`

	// Started is when the head's turn began.
	Started time.Time `json:"started,omitzero"`
	// Deadline is when the head's turn ends.
	Deadline time.Time `json:"deadline,omitzero"`
	// Expired is set when the head has timed out under Ignore, until the server has skipped it.
	Expired bool `json:"expired,omitempty"`
	// Done lists the finished steps in order.
	Done []DoneStep `json:"done,omitempty"`
	// Checks is set once the head is [ChecksStep], and Rounds counts how often that has begun.
	Checks []Check `json:"checks,omitempty"`
	Rounds int     `json:"rounds,omitempty"`

	// Creator is the user who created the object.
	Creator authenticationv1.UserInfo `json:"creator,omitzero"`
	// Version is the API version in which the object was created.
	Version string `json:"version,omitempty"`
	// Explicit is set when the creator supplied the list, so that the reveal adds no configured step.
	Explicit bool `json:"explicit,omitempty"`
	// Finalizers came with the create. The server drops them if the object is never revealed.
	Finalizers []string `json:"finalizers,omitempty"`
	// WithdrawAt is when the wait ends of a creator who does not know the generated name. The object fails then.
	WithdrawAt time.Time `json:"withdrawAt,omitzero"`
	// Counted is set once its creator, a controller, has been told of the pending object.
	Counted bool `json:"counted,omitempty"`
	// Request is a digest of the held create, by which the server knows a retry of it. RetryAt is when its first wait ends.
	Request string    `json:"request,omitempty"`
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Step is one initializer's turn, with its policy as it stood when the step was added.
type Step struct {
	Name           string                                    `json:"name"`
	TimeoutSeconds int32                                     `json:"timeoutSeconds,omitempty"`
	FailurePolicy  admissionregistrationv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	Subjects       []rbacv1.Subject                          `json:"subjects,omitempty"`
	// Webhook is set if the server calls one for the step. It is a digest, since an address may be a secret.
	Webhook string `json:"webhook,omitempty"`
	// Quick is set if the step has no side effects, so that the server may call it before it stores anything.
	Quick bool `json:"quick,omitempty"`
	// Caller is the replica that calls the step's webhook or compiled-in check.
	Caller *Lease `json:"caller,omitempty"`
}

// Lease keeps other replicas from making a call that one is making.
type Lease struct {
	Replica string    `json:"replica"`
	Until   time.Time `json:"until"`
}

// DoneStep is a finished step.
type DoneStep struct {
	Name     string    `json:"name"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
	// Skipped is set when the step timed out under Ignore.
	Skipped bool `json:"skipped,omitempty"`
}

// Head returns the name of the initializer whose turn it is, or "" if there is none.
func (s *State) Head() string {
	if s == nil || len(s.Pending) == 0 {
		return ""
	}
	return s.Pending[0].Name
}

// CheckTurn returns why the head can no longer answer, or nil if it can. Deleting says whether the object has a deletion timestamp.
func (s *State) CheckTurn(deleting bool, now time.Time) error {
	switch {
	case s.Result != nil:
		return fmt.Errorf("the object has failed, and that is final: %s", s.Result.Message)
	case deleting:
		return errors.New("the object is being deleted, and will never be revealed")
	case s.Expired || !s.Deadline.IsZero() && !now.Before(s.Deadline):
		return fmt.Errorf("the turn of initializer %q ended at %s", s.Head(), s.Deadline.Format(time.RFC3339))
	case !s.WithdrawAt.IsZero() && !now.Before(s.WithdrawAt):
		return errors.New("the object is withdrawn, because its name was generated and its creator has stopped waiting")
	}
	return nil
}

// CheckName returns an error unless name can be a step's.
func CheckName(name string) error {
	if len(name) > validation.LabelValueMaxLength || len(validation.IsFullyQualifiedName(nil, name)) > 0 {
		return fmt.Errorf("a name is a domain of three or more segments such as scan.example.com, with at most %d characters", validation.LabelValueMaxLength)
	}
	if name == ChecksStep {
		return errors.New("that name is the server's own")
	}
	return nil
}

// IsPending reports whether obj is still hidden.
func IsPending(obj metav1.Object) bool {
	_, pending := metadata.Label(obj, Label)
	return pending
}

// Read returns the state of a pending object, and nil for one that is not pending.
func Read(obj metav1.Object) (*State, error) {
	if !IsPending(obj) {
		return nil, nil
	}
	text, _ := metadata.Annotation(obj, Annotation)
	state := &State{}
	if err := json.Unmarshal([]byte(text), state); err != nil {
		return nil, fmt.Errorf("annotation %s is unreadable: %w", Annotation, err)
	}
	if state.Format > Format {
		return nil, fmt.Errorf("annotation %s has format %d, which takes a later release", Annotation, state.Format)
	}
	if len(state.Pending) == 0 {
		return nil, fmt.Errorf("annotation %s lists no pending step", Annotation)
	}
	if slices.ContainsFunc(state.Pending, func(step Step) bool { return step.Name == "" }) {
		return nil, fmt.Errorf("annotation %s lists a step without a name", Annotation)
	}
	return state, nil
}
