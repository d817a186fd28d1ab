// Package rules decides which changes of a pending object's state are legal, and who may make them.
// Its functions are pure: they use no client, clock or HTTP, and never change a state that they are given.
package rules

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// A Violation is a write that the rules refuse.
type Violation struct {
	// Reason is Invalid, Conflict or Forbidden.
	Reason  metav1.StatusReason
	Message string
}

func (v *Violation) Error() string { return v.Message }

func invalid(format string, args ...any) error {
	return &Violation{metav1.StatusReasonInvalid, fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error {
	return &Violation{metav1.StatusReasonConflict, fmt.Sprintf(format, args...)}
}

func forbidden(format string, args ...any) error {
	return &Violation{metav1.StatusReasonForbidden, fmt.Sprintf(format, args...)}
}

// An Answer is the part of the annotation that a client writes.
type Answer struct {
	// Pending is nil if the client left the list out, and empty if it wrote [].
	Pending []string
	Token   string
	Result  *metav1.Status
	// Message is nil if the client left it out.
	Message *string
}

// Parse reads a client's annotation. It ignores the server's fields, whatever they hold.
func Parse(text string) (*Answer, error) {
	if len(text) > validation.TotalAnnotationSizeLimitB {
		return nil, invalid("it has %d bytes, and the limit is %d", len(text), validation.TotalAnnotationSizeLimitB)
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, invalid(`it must be a JSON object such as {"pending":[{"name":"scan.example.com"}]}`)
	}
	var wire struct {
		Pending []struct {
			Name string `json:"name"`
		} `json:"pending"`
		Token   string         `json:"token"`
		Result  *metav1.Status `json:"result"`
		Message *string        `json:"message"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), &wire); err != nil {
		return nil, invalid(`it must be JSON such as {"pending":[{"name":"scan.example.com"}]}: %s`, describe(err))
	}
	if len(wire.Pending) > initialization.MaxSteps {
		return nil, invalid("it lists %d steps, and the limit is %d", len(wire.Pending), initialization.MaxSteps)
	}
	if wire.Message != nil && len(*wire.Message) > initialization.MaxMessageBytes {
		return nil, invalid("its message has %d bytes, and the limit is %d", len(*wire.Message), initialization.MaxMessageBytes)
	}
	answer := &Answer{Token: wire.Token, Result: wire.Result, Message: wire.Message}
	if wire.Pending != nil {
		answer.Pending = make([]string, len(wire.Pending))
		for i, step := range wire.Pending {
			answer.Pending[i] = step.Name
		}
	}
	return answer, nil
}

// describe words a JSON error without the Go types that it would name.
func describe(err error) string {
	if wrongType, ok := err.(*json.UnmarshalTypeError); ok { //nolint:errorlint // the decoder does not wrap it
		return fmt.Sprintf("%s cannot be a JSON %s", wrongType.Field, wrongType.Value)
	}
	return plaintext.Cut(err.Error(), 200)
}

// checkNewName checks a name that a client adds to the list.
func checkNewName(name string) error {
	if len(name) > utilvalidation.LabelValueMaxLength || len(utilvalidation.IsFullyQualifiedName(field.NewPath("name"), name)) > 0 {
		return invalid("%q is not an initializer's name, which is a domain of three or more segments such as scan.example.com, with at most %d characters",
			plaintext.Cut(name, 100), utilvalidation.LabelValueMaxLength)
	}
	return nil
}

func checkNoRepeat(names []string) error {
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return invalid("it lists %q twice", plaintext.Cut(name, 100))
		}
	}
	return nil
}
