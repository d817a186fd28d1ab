package adapter

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
)

// Violation is one field that breaks a rule.
type Violation struct {
	Field *field.Path
	// Detail says what is wrong. It includes the offending value and the name of
	// its container or claim, since it is what tells a new violation from an old one.
	Detail string
	// Identity adds what else tells them apart. It is not shown.
	Identity string
}

func (v Violation) String() string { return v.Field.String() + ": " + v.Detail }

// Violations is a rule's verdict. It is empty if the rule is met.
type Violations []Violation

// Add appends a violation.
func (vs *Violations) Add(at *field.Path, format string, args ...any) {
	*vs = append(*vs, Violation{Field: at, Detail: fmt.Sprintf(format, args...)})
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// identity leaves out list indices: an offender that only moved is not a new one.
func (v Violation) identity() string {
	return listIndex.ReplaceAllString(v.Field.String(), "") + ": " + v.Detail + v.Identity
}

func (vs Violations) without(existing Violations) Violations {
	forgiven := map[string]int{}
	for _, v := range existing {
		forgiven[v.identity()]++
	}
	var fresh Violations
	for _, v := range vs {
		id := v.identity()
		if forgiven[id]--; forgiven[id] < 0 {
			fresh = append(fresh, v)
		}
	}
	return fresh
}

// Deny returns a 403 that names the plugin and every offender, or nil if there is none.
func Deny(a admission.Attributes, plugin string, violations Violations) error {
	if len(violations) == 0 {
		return nil
	}
	messages := make([]string, len(violations))
	causes := make([]metav1.StatusCause, len(violations))
	for i, v := range violations {
		messages[i] = v.String()
		causes[i] = metav1.StatusCause{Type: metav1.CauseTypeForbidden, Field: v.Field.String(), Message: v.Detail}
	}
	err := Forbid(a, plugin, errors.New(strings.Join(messages, "; ")))
	var status *apierrors.StatusError
	if errors.As(err, &status) && status.ErrStatus.Details != nil {
		status.ErrStatus.Details.Causes = causes
	}
	return err
}

// Forbid returns a 403 that names the plugin, for a reason that is not about a field of the object.
func Forbid(a admission.Attributes, plugin string, reason error) error {
	// Formatted, not wrapped: NewForbidden returns an error that wraps a 403 as it is.
	return admission.NewForbidden(a, errors.New(plugin+": "+reason.Error()))
}

// Unavailable returns a 503: the plugin could not decide, and the request can be retried.
func Unavailable(plugin string, reason error) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf("admission plugin %s cannot decide: %v", plugin, reason))
}
