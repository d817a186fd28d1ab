package configuration

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

const defaultTimeoutSeconds = 300

// compiler is built on first use, since most servers have no conditions.
var compiler = sync.OnceValue(func() cel.Compiler {
	return cel.NewCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
})

// entry is one configured initializer, ready to be matched. It never changes once published.
type entry struct {
	step   initialization.Step
	origin string // where an administrator finds it
	rules  []admissionregistrationv1.Rule

	namespaceSelector, objectSelector labels.Selector
	conditions                        matchconditions.Matcher // nil if there are none

	// invalid is what is wrong with the entry. Only the API can supply such an entry,
	// and it affects only the creates that its rules and selectors match.
	invalid error
}

// configuration is one InitializerConfiguration, compiled.
type configuration struct {
	version string // the resource version, or the file
	entries []*entry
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
	return entries
}

func compile(initializer v1alpha1.Initializer, origin string, path *field.Path) *entry {
	initializer = *initializer.DeepCopy()
	e := &entry{
		step:              stepOf(initializer),
		origin:            origin,
		rules:             initializer.Rules,
		namespaceSelector: selectorOf(initializer.NamespaceSelector),
		objectSelector:    selectorOf(initializer.ObjectSelector),
	}
	errs := validate(initializer, path)
	if len(errs) == 0 && len(initializer.MatchConditions) > 0 {
		results := make([]cel.CompilationResult, len(initializer.MatchConditions))
		for i, condition := range initializer.MatchConditions {
			results[i] = compiler().CompileCELExpression(ptr.To(matchconditions.MatchCondition(condition)),
				cel.OptionalVariableDeclarations{HasAuthorizer: true}, environment.StoredExpressions)
			if err := results[i].Error; err != nil {
				errs = append(errs, field.Invalid(path.Child("matchConditions").Index(i).Child("expression"), field.OmitValueType{}, err.Detail))
			}
		}
		e.conditions = matchconditions.NewMatcher(cel.NewCondition(results), &e.step.FailurePolicy, "initializer", "admit", initializer.Name)
	}
	if len(errs) > 0 {
		e.invalid = errs.ToAggregate()
	}
	return e
}

func stepOf(initializer v1alpha1.Initializer) initialization.Step {
	return initialization.Step{
		Name:           initializer.Name,
		TimeoutSeconds: ptr.Deref(initializer.TimeoutSeconds, defaultTimeoutSeconds),
		FailurePolicy:  cmp.Or(initializer.FailurePolicy, admissionregistrationv1.Fail),
		Subjects:       initializer.Subjects,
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
