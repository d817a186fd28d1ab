// Package explanation is what a server answers when a dry run asks to be explained.
package explanation

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
)

const (
	// Kind and APIVersion identify an Explanation.
	Kind       = "Explanation"
	APIVersion = "vestibule.dev/v1alpha1"
	// MediaType, first in the Accept header of a dry run, asks for an Explanation.
	// An aggregating host passes on both that header and the body of the answer.
	MediaType = "application/json;as=" + Kind + ";g=vestibule.dev;v=v1alpha1"
)

// Explanation takes the place of a response's body. The status code stays.
type Explanation struct {
	metav1.TypeMeta `json:",inline"`
	// Steps are the plugin calls that changed, warned or refused, in order.
	Steps []Step `json:"steps"`
	// Initializers are those that a created object would wait for.
	Initializers []initialization.Step `json:"initializers,omitempty"`
	// Response is the body that the dry run would have had: the object, or a Status.
	Response json.RawMessage `json:"response"`
}

// Phase is the part of admission in which a plugin was called.
type Phase string

// The phases, in order.
const (
	Mutating   Phase = "mutating"
	Reinvoked  Phase = "mutating again"
	Validating Phase = "validating"
)

// Step is one call of one plugin.
type Step struct {
	Plugin  string   `json:"plugin"`
	Phase   Phase    `json:"phase"`
	Changed bool     `json:"changed,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	// Withheld counts the changed fields that neither the request nor the response has.
	Withheld int      `json:"withheld,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Refused says that the Status in the response is this plugin's.
	Refused bool `json:"refused,omitempty"`
}

// Change is what happened to one field. From is nil if it was added, and To if it was removed.
type Change struct {
	Path string `json:"path"`
	From *Value `json:"from,omitempty"`
	To   *Value `json:"to,omitempty"`
}

// Value is a field's value, unless neither the request nor the response has it.
type Value struct {
	JSON     json.RawMessage `json:"value,omitempty"`
	Withheld bool            `json:"withheld,omitempty"`
}
