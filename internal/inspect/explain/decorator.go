// Package explain tells the caller of a dry run what each admission plugin did.
// Filter recognizes the request and writes the answer; Decorate records the plugins.
package explain

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/inspect/explain/explanation"
	"github.com/vestibule/vestibule/internal/inspect/explain/fields"
)

// Decorate is an admission.DecoratorFunc. It does nothing to a request that Filter has not marked.
func Decorate(plugin admission.Interface, name string) admission.Interface {
	return &decorated{plugin, name}
}

type decorated struct {
	admission.Interface
	name string
}

func (d *decorated) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	mutator, ok := d.Interface.(admission.MutationInterface)
	if !ok {
		return nil
	}
	t := traceFor(ctx, a)
	if t == nil {
		return mutator.Admit(ctx, a, o)
	}
	c := &call{plugin: d.name, phase: explanation.Mutating, operation: a.GetOperation(), before: snapshot(ctx, a, o)}
	if a.GetReinvocationContext().IsReinvoke() {
		c.phase = explanation.Reinvoked
	}
	err := mutator.Admit(t.listen(ctx, c), a, o)
	c.after, c.refused = snapshot(ctx, a, o), err != nil
	t.add(c)
	return err
}

func (d *decorated) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	validator, ok := d.Interface.(admission.ValidationInterface)
	if !ok {
		return nil
	}
	t := traceFor(ctx, a)
	if t == nil {
		return validator.Validate(ctx, a, o)
	}
	c := &call{plugin: d.name, phase: explanation.Validating, operation: a.GetOperation()}
	err := validator.Validate(t.listen(ctx, c), a, o)
	c.refused = err != nil
	t.add(c)
	return err
}

func snapshot(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) []byte {
	document, err := fields.Snapshot(a, o)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot record the object for an explanation", "kind", a.GetKind())
	}
	return document
}

// call is one call of one plugin.
type call struct {
	plugin        string
	phase         explanation.Phase
	operation     admission.Operation
	before, after []byte
	warnings      []string
	refused       bool
}

// trace collects the calls of one request. Admission can outlive the request's
// handler, and webhooks warn concurrently.
type trace struct {
	lock  sync.Mutex
	calls []*call
}

type traceKey struct{}

func traceFor(ctx context.Context, a admission.Attributes) *trace {
	if !a.IsDryRun() {
		return nil
	}
	t, _ := ctx.Value(traceKey{}).(*trace)
	return t
}

// add forgets an earlier attempt: an update is admitted again after a conflict.
func (t *trace) add(c *call) {
	t.lock.Lock()
	defer t.lock.Unlock()
	if i := slices.IndexFunc(t.calls, func(earlier *call) bool {
		return earlier.plugin == c.plugin && earlier.phase == c.phase && earlier.operation == c.operation
	}); i >= 0 {
		t.calls = t.calls[:i]
	}
	t.calls = append(t.calls, c)
}

// listen returns a context whose warnings are noted in c as well as sent.
func (t *trace) listen(ctx context.Context, c *call) context.Context {
	return warning.WithWarningRecorder(ctx, recorderFunc(func(agent, text string) {
		warning.AddWarning(ctx, agent, text)
		t.lock.Lock()
		defer t.lock.Unlock()
		c.warnings = append(c.warnings, text)
	}))
}

type recorderFunc func(agent, text string)

func (f recorderFunc) AddWarning(agent, text string) { f(agent, text) }
