// Package warnonly runs an admission plugin without effect, and reports what it would have done.
package warnonly

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/inspect/explain/fields"
)

// maxDetailBytes leaves room for several findings in the 4 KiB that a response has for warnings.
const maxDetailBytes = 512

// outcome is what a plugin would have done.
type outcome string

const (
	refused outcome = "refused"
	changed outcome = "changed"
)

var findings = metrics.NewCounterVec(&metrics.CounterOpts{
	Namespace:      "vestibule",
	Name:           "warn_only_findings_total",
	Help:           "Number of times that a plugin in --warn-admission-plugins would have refused or changed a request.",
	StabilityLevel: metrics.ALPHA,
}, []string{"plugin", "outcome"})

var registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(findings) })

// Decorate is an admission.DecoratorFunc. The plugin gets a copy of each object,
// in a dry run so that it has no side effects either.
func Decorate(plugin admission.Interface, name string) admission.Interface {
	registerMetrics()
	for _, o := range []outcome{refused, changed} {
		findings.WithLabelValues(name, string(o)).Add(0)
	}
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
	trial := dryRunCopy(a)
	if err := d.call(ctx, mutator.Admit, trial, o); err != nil {
		d.report(ctx, a, refused, err.Error())
		return nil
	}
	before, beforeErr := fields.Snapshot(a, o)
	after, afterErr := fields.Snapshot(trial, o)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot tell what a warn-only plugin would have changed", "plugin", d.name)
	} else if !bytes.Equal(before, after) {
		// Paths only: an audit log at the Metadata level must not get an object's values.
		paths := fields.Outline(fields.Of(before), fields.Of(after))
		d.report(ctx, a, changed, cmp.Or(strings.Join(paths, ", "), "the order of a list"))
	}
	return nil
}

func (d *decorated) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	validator, ok := d.Interface.(admission.ValidationInterface)
	if !ok {
		return nil
	}
	// A plugin that checks its own changes would not have missed them. If it
	// refuses here, it did so in the mutating phase too, and that was reported.
	trial := dryRunCopy(a)
	if mutator, ok := d.Interface.(admission.MutationInterface); ok && d.call(ctx, mutator.Admit, trial, o) != nil {
		return nil
	}
	if err := d.call(ctx, validator.Validate, trial, o); err != nil {
		d.report(ctx, a, refused, err.Error())
	}
	return nil
}

func dryRunCopy(a admission.Attributes) admission.Attributes {
	obj := a.GetObject()
	if obj != nil {
		obj = obj.DeepCopyObject()
	}
	return admission.NewAttributesRecord(obj, a.GetOldObject(), a.GetKind(), a.GetNamespace(), a.GetName(),
		a.GetResource(), a.GetSubresource(), a.GetOperation(), a.GetOperationOptions(), true, a.GetUserInfo())
}

type phase func(context.Context, admission.Attributes, admission.ObjectInterfaces) error

func (d *decorated) call(ctx context.Context, run phase, a admission.Attributes, o admission.ObjectInterfaces) (err error) {
	defer func() {
		if r := recover(); r != nil {
			klog.FromContext(ctx).Error(fmt.Errorf("%v", r), "Warn-only plugin panicked", "plugin", d.name, "stack", string(debug.Stack()))
			err = errors.New("it panicked; the server's log has the details")
		}
	}()
	return run(ctx, a, o)
}

// report tells of each outcome once, though mutators are called again after a webhook.
func (d *decorated) report(ctx context.Context, a admission.Attributes, o outcome, detail string) {
	key := "would-have-" + string(o) + ".vestibule.dev/" + d.name
	if a.GetReinvocationContext().Value(key) != nil {
		return
	}
	a.GetReinvocationContext().SetValue(key, true)
	detail = plaintext.Cut(detail, maxDetailBytes)
	warning.AddWarning(ctx, "", fmt.Sprintf("%s (warn only) would have %s this request: %s", d.name, o, detail))
	audit.AddAuditAnnotation(ctx, key, detail)
	findings.WithLabelValues(d.name, string(o)).Inc()
}
