package rules

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// An answer is the part of the annotation that a client writes.
type answer struct {
	// Pending is nil if the client left the list out, and empty if it wrote [].
	Pending []string
	Token   string
	Result  *metav1.Status
	// Message is nil if the client left it out.
	Message *string
}

// parse reads a client's annotation. It ignores the server's fields, whatever they hold.
func parse(text string) (*answer, error) {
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
	read := &answer{Token: wire.Token, Result: wire.Result, Message: wire.Message}
	if wire.Pending != nil {
		read.Pending = make([]string, len(wire.Pending))
		for i, step := range wire.Pending {
			read.Pending[i] = step.Name
		}
	}
	return read, nil
}

// describe words a JSON error without the Go types that it would name.
func describe(err error) string {
	if wrongType, ok := err.(*json.UnmarshalTypeError); ok { //nolint:errorlint // the decoder does not wrap it
		return fmt.Sprintf("%s cannot be a JSON %s", wrongType.Field, wrongType.Value)
	}
	return plaintext.Cut(err.Error(), 200)
}

// parseOutsider reads the annotation in a write to an object that is not pending. A token in it
// is an answer for an object that has been revealed or deleted since.
func parseOutsider(text string) (*answer, error) {
	answer, err := parse(text)
	if err == nil && answer.Token != "" {
		return nil, conflict("annotation %s carries a token, so it answers for an object that is no longer pending; read the object again, or remove the annotation",
			initialization.Annotation)
	}
	return answer, err
}
