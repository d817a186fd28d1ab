package initialization

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// Complete marks the named initializer's step as done in obj. Write obj back to make it so.
// It is an error if it is not that initializer's turn.
func Complete(obj metav1.Object, name string) error {
	return answer(obj, name, func(s *State) { s.Pending = s.Pending[1:] })
}

// Reject marks obj as failed by the named initializer. Write obj back to make it so.
// The creator gets reason: with its own code if it is an API error, and otherwise as a 403.
func Reject(obj metav1.Object, name string, reason error) error {
	if reason == nil {
		return errors.New("a rejection needs a reason")
	}
	result := metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden}
	if status := apierrors.APIStatus(nil); errors.As(reason, &status) {
		result = status.Status()
	}
	result.Status = metav1.StatusFailure
	result.Message = plaintext.Cut(reason.Error(), MaxMessageBytes)
	if encoded, err := json.Marshal(result); err != nil || len(encoded) > MaxResultBytes {
		result.Details = nil // a long list of causes must not keep the rejection from being written
	}
	return answer(obj, name, func(s *State) { s.Result = &result })
}

// Report sets the named initializer's progress message in obj, cut to MaxMessageBytes. Write obj back to show it.
func Report(obj metav1.Object, name, message string) error {
	return answer(obj, name, func(s *State) { s.Message = plaintext.Cut(message, MaxMessageBytes) })
}

func answer(obj metav1.Object, name string, edit func(*State)) error {
	state, err := Read(obj)
	switch {
	case err != nil:
		return err
	case state == nil:
		return fmt.Errorf("%q is not pending", obj.GetName())
	case state.Result != nil:
		return fmt.Errorf("%q has already failed: %s", obj.GetName(), state.Result.Message)
	case state.Head() != name:
		return fmt.Errorf("%q waits for initializer %q, not %q", obj.GetName(), state.Head(), name)
	}
	edit(state)
	text, err := json.Marshal(state)
	if err != nil {
		return err
	}
	metadata.SetAnnotation(obj, Annotation, string(text))
	return nil
}
