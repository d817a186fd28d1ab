package configuration

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

const (
	defaultTimeoutSeconds = 300
	// maxReported is how many problems one message lists.
	maxReported = 10
)

// entry is one configured initializer or check, ready to be matched. It never changes once published.
type entry struct {
	step   initialization.Step
	origin string // where an administrator finds it
	file   string // its path, if it is in one
	rules  []admissionregistrationv1.Rule

	namespaceSelector, objectSelector labels.Selector
	conditions                        []cel.ConditionEvaluator

	webhook *admissionregistrationv1.WebhookClientConfig

	// These are for a check.
	isCheck    bool
	approvals  int32
	fields     [][]string
	definition string

	// invalid is what is wrong with the entry. Only the API can supply such an entry,
	// and it affects only the creates that its rules and selectors match.
	invalid field.ErrorList
	// runnable says that the step itself is sound, whatever is wrong with what selects it.
	runnable bool
}

// configuration is one InitializerConfiguration, compiled.
type configuration struct {
	entries []*entry
	file    string

	// These are for one in the API.
	digest digest
	object *v1alpha1.InitializerConfiguration
}

// inOrder lists entries by their configuration's name, and then as written.
func inOrder(byName map[string]configuration) []*entry {
	var entries []*entry
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		entries = append(entries, byName[name].entries...)
	}
	return entries
}

func compileAll(c *v1alpha1.InitializerConfiguration, source string) []*entry {
	origin := fmt.Sprintf("InitializerConfiguration %q%s", c.Name, source)
	entries := make([]*entry, len(c.Initializers))
	for i, initializer := range c.Initializers {
		entries[i] = compile(initializer, origin, field.NewPath("initializers").Index(i))
	}
	for i, check := range c.Checks {
		entries = append(entries, compileCheck(check, origin, field.NewPath("checks").Index(i)))
	}
	return entries
}

// title names the entry for people.
func (e *entry) title() string {
	if e.isCheck {
		return fmt.Sprintf("check %q", e.step.Name)
	}
	return fmt.Sprintf("initializer %q", e.step.Name)
}

func (e *entry) isNamedAs(other *entry) bool {
	return e.step.Name == other.step.Name && e.isCheck == other.isCheck
}

func compile(initializer v1alpha1.Initializer, origin string, path *field.Path) *entry {
	initializer = *initializer.DeepCopy()
	e := &entry{
		step:              stepOf(initializer),
		origin:            origin,
		rules:             initializer.Rules,
		webhook:           initializer.Webhook,
		namespaceSelector: selectorOf(initializer.NamespaceSelector),
		objectSelector:    selectorOf(initializer.ObjectSelector),
	}
	e.invalid = validateStep(initializer, path)
	e.runnable = len(e.invalid) == 0
	if e.invalid = append(e.invalid, validateSelection(initializer, path)...); len(e.invalid) == 0 {
		e.conditions, e.invalid = compileConditions(initializer.MatchConditions, path.Child("matchConditions"))
	}
	return e
}

// faults returns the first few things that are wrong with entries.
func faults(entries []*entry) field.ErrorList {
	var errs field.ErrorList
	for _, e := range entries {
		errs = append(errs, e.invalid...)
	}
	return errs[:min(len(errs), maxReported)]
}

func stepOf(initializer v1alpha1.Initializer) initialization.Step {
	return initialization.Step{
		Name:           initializer.Name,
		TimeoutSeconds: ptr.Deref(initializer.TimeoutSeconds, defaultTimeoutSeconds),
		FailurePolicy:  cmp.Or(initializer.FailurePolicy, admissionregistrationv1.Fail),
		Subjects:       initializer.Subjects,
		Webhook:        addressOf(initializer.Webhook),
		Quick:          initializer.SideEffects == admissionregistrationv1.SideEffectClassNone,
	}
}

// selectorOf selects everything if s is absent or invalid; validate reports the latter.
func selectorOf(s *metav1.LabelSelector) labels.Selector {
	if selector, err := metav1.LabelSelectorAsSelector(s); s != nil && err == nil {
		return selector
	}
	return labels.Everything()
}

// newStep returns a step that shares no memory with the entry.
func (e *entry) newStep() initialization.Step {
	step := e.step
	step.Subjects = slices.Clone(step.Subjects)
	return step
}

// GetParsedNamespaceSelector is for upstream's namespace matcher.
func (e *entry) GetParsedNamespaceSelector() (labels.Selector, error) {
	return e.namespaceSelector, nil
}

// GetParsedObjectSelector is for upstream's object matcher.
func (e *entry) GetParsedObjectSelector() (labels.Selector, error) { return e.objectSelector, nil }
