package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// reject fails the object with a result that the head wrote.
func reject(s *initialization.State, result *metav1.Status) (*initialization.State, error) {
	if encoded, err := json.Marshal(result); err != nil || len(encoded) > initialization.MaxResultBytes {
		return nil, invalid("its result has %d bytes, and the limit is %d", len(encoded), initialization.MaxResultBytes)
	}
	if result.Status == metav1.StatusSuccess {
		return nil, invalid("a result is a failure; to finish the step, remove %q from pending", s.Head())
	}
	named := *result
	named.Message = fmt.Sprintf("initializer %q rejected the object: %s", s.Head(), cmp.Or(result.Message, "it gave no reason"))
	return fail(s, named, initialization.CauseRejected), nil
}

// fail returns s with a result that is fit to send to the creator, and that names the head and the cause.
// A result that s has already is final.
func fail(s *initialization.State, result metav1.Status, cause metav1.CauseType) *initialization.State {
	if s.Result != nil {
		return s
	}
	clean := &metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    result.Code,
		Reason:  metav1.StatusReason(plaintext.Cut(string(result.Reason), 100)),
		Message: plaintext.Cut(result.Message, initialization.MaxResultBytes),
		// No RetryAfterSeconds: client-go would create the object again and again.
		Details: &metav1.StatusDetails{},
	}
	if cause == initialization.CauseRejected || cause == initialization.CauseDenied {
		clean.Code, clean.Reason = asRefusal(clean.Code, clean.Reason)
	}
	if result.Details != nil {
		clean.Details.Kind = plaintext.Cut(result.Details.Kind, 100)
		clean.Details.Causes = cleanCauses(result.Details.Causes)
	}
	// kubectl prints only the causes of a 422, so ours repeats the message unless others explain it.
	own := metav1.StatusCause{Type: cause, Field: s.Head(), Message: plaintext.Cut(result.Message, initialization.MaxMessageBytes)}
	if len(clean.Details.Causes) > 0 {
		own.Message = "the object has failed, and is not created"
	}
	clean.Details.Causes = append(clean.Details.Causes, own)
	next := *s
	next.Result = clean
	return &next
}

// Clients act on these codes and reasons: they take the object to exist or to be gone, or they try again.
var (
	misleadingCodes = []int32{
		http.StatusUnauthorized, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusRequestTimeout, http.StatusConflict,
		http.StatusGone, http.StatusUnsupportedMediaType, http.StatusLocked, http.StatusTooEarly, http.StatusTooManyRequests,
	}
	misleadingReasons = []metav1.StatusReason{
		metav1.StatusReasonUnauthorized, metav1.StatusReasonNotFound, metav1.StatusReasonMethodNotAllowed, metav1.StatusReasonNotAcceptable,
		metav1.StatusReasonAlreadyExists, metav1.StatusReasonConflict, metav1.StatusReasonGone, metav1.StatusReasonExpired,
		metav1.StatusReasonUnsupportedMediaType, metav1.StatusReasonTooManyRequests, metav1.StatusReasonTimeout, metav1.StatusReasonServerTimeout,
		metav1.StatusReasonInternalError, metav1.StatusReasonServiceUnavailable, metav1.StatusReasonStoreReadError,
		initialization.ReasonUninitialized, initialization.ReasonLoadingConfiguration,
	}
)

// asRefusal returns a code and a reason that no client takes for anything but a refusal.
func asRefusal(code int32, reason metav1.StatusReason) (int32, metav1.StatusReason) {
	switch {
	case slices.Contains(misleadingReasons, reason):
		return http.StatusForbidden, metav1.StatusReasonForbidden
	case code < http.StatusBadRequest || code >= http.StatusInternalServerError || slices.Contains(misleadingCodes, code):
		return http.StatusForbidden, cmp.Or(reason, metav1.StatusReasonForbidden)
	}
	return code, reason
}

// cleanCauses keeps as many causes as fit in a result. It drops those that only the server may give.
func cleanCauses(causes []metav1.StatusCause) []metav1.StatusCause {
	var clean []metav1.StatusCause
	room := initialization.MaxResultBytes
	for _, c := range causes {
		if room -= len(c.Type) + len(c.Field) + len(c.Message) + len(`{"reason":"","message":"","field":""},`); room < 0 {
			break
		}
		if !slices.Contains(serverCauses, c.Type) {
			clean = append(clean, metav1.StatusCause{
				Type: metav1.CauseType(plaintext.Line(string(c.Type))), Field: plaintext.Line(c.Field), Message: plaintext.Line(c.Message),
			})
		}
	}
	return clean
}

var serverCauses = []metav1.CauseType{
	initialization.CauseUninitialized, initialization.CauseWithdrawn, initialization.CauseRejected,
	initialization.CauseDenied, initialization.CauseTimedOut, initialization.CauseDeleted,
	initialization.CauseCheckRejected, initialization.CauseCheckTimedOut, initialization.CauseStaged, initialization.CauseSuperseded,
}

// Cause returns why the object failed, or CauseDeleted if it has no result.
func Cause(s *initialization.State) metav1.CauseType {
	if s.Result == nil || s.Result.Details == nil || len(s.Result.Details.Causes) == 0 {
		return initialization.CauseDeleted
	}
	return s.Result.Details.Causes[len(s.Result.Details.Causes)-1].Type
}
