package kubectl

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/inspect/explain/explanation"
)

// report is what explain found out about one object.
type report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Operation  string `json:"operation"`
	// Explained is false if the request did not reach Vestibule's admission chain.
	Explained    bool                  `json:"explained"`
	Steps        []explanation.Step    `json:"steps,omitempty"`
	Warnings     []string              `json:"warnings,omitempty"`
	Initializers []initialization.Step `json:"initializers,omitempty"`
	Checks       []string              `json:"checks,omitempty"`
	// Either Refusal or Object is set.
	Refusal *metav1.Status  `json:"refusal,omitempty"`
	Object  json.RawMessage `json:"object,omitempty"`

	target target
}

// checksWarning is how a dry run names the checks that it has not called.
var checksWarning = regexp.MustCompile(`^this would wait for checks? "(.+)", which may reject it$`)

// HandleWarningHeader makes a report the rest.WarningHandler of its dry run.
func (r *report) HandleWarningHeader(_ int, _, text string) {
	r.Warnings = append(r.Warnings, text)
	if match := checksWarning.FindStringSubmatch(text); match != nil {
		r.Checks = strings.Split(match[1], `", "`)
	}
}

// refuser returns the plugin that refused, if one did.
func (r *report) refuser() string {
	if n := len(r.Steps); n > 0 && r.Steps[n-1].Refused {
		return r.Steps[n-1].Plugin
	}
	return ""
}

func (r *report) print(w io.Writer) {
	printLine(w, "%s (%s, dry run)", r.target, r.Operation)
	for i, step := range r.Steps {
		printLine(w, "  %d. %s (%s)", i+1, step.Plugin, step.Phase)
		r.printStep(w, step)
	}
	switch {
	case r.Explained && len(r.Steps) == 0:
		printLine(w, "  No plugin acted.")
	case !r.Explained && r.Refusal == nil:
		printLine(w, "  The server of this resource does not say what its plugins did.")
	}
	for _, text := range r.Warnings {
		if !checksWarning.MatchString(text) && !slices.ContainsFunc(r.Steps, func(step explanation.Step) bool { return slices.Contains(step.Warnings, text) }) {
			printLine(w, "  Warning: %s", text)
		}
	}
	switch {
	case r.Refusal != nil:
		printLine(w, "  Refused by %s (%d): %s", cmp.Or(r.refuser(), "the server"), r.Refusal.Code, r.Refusal.Message)
	case len(r.Checks) > 0 && r.Operation == "update":
		printLine(w, "  Admitted, and staged until these checks have passed: %s", strings.Join(r.Checks, ", "))
	case len(r.Checks) > 0 && len(r.Initializers) == 0:
		printLine(w, "  Admitted, and hidden until these checks have passed: %s", strings.Join(r.Checks, ", "))
	case len(r.Initializers) == 0:
		printLine(w, "  Admitted. No initializer would run, and no check.")
	default:
		printLine(w, "  Admitted, and hidden until these initializers have run:")
		for i, step := range r.Initializers {
			printLine(w, "    %d/%d %s (%s)", i+1, len(r.Initializers), step.Name, policy(step))
		}
		if len(r.Checks) > 0 {
			printLine(w, "  Then it waits for these checks, unless the initializers change which match: %s", strings.Join(r.Checks, ", "))
		}
	}
}

func (r *report) printStep(w io.Writer, step explanation.Step) {
	printValue := func(sign, path string, value *explanation.Value) {
		if value != nil {
			printLine(w, "     %s %s: %s", sign, path, cmp.Or(string(value.JSON), "(withheld)"))
		}
	}
	for _, c := range step.Changes {
		printValue("-", c.Path, c.From)
		printValue("+", c.Path, c.To)
	}
	if step.Withheld > 0 {
		printLine(w, "     changed %d field(s), withheld because the dry run does not return them", step.Withheld)
	} else if step.Changed && len(step.Changes) == 0 {
		printLine(w, "     changed only the order of a list, or the server's bookkeeping")
	}
	for _, text := range step.Warnings {
		printLine(w, "     warned: %s", text)
	}
	if step.Refused {
		printLine(w, "     refused")
	}
}

func policy(step initialization.Step) string {
	onTimeout := "fails"
	if step.FailurePolicy == registrationv1.Ignore {
		onTimeout = "is skipped"
	}
	text := fmt.Sprintf("%s after %s; only %s", onTimeout, span(time.Duration(step.TimeoutSeconds)*time.Second), rules.ListSubjects(step))
	return strings.TrimSuffix(text, "; only ")
}
