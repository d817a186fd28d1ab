package hostapi

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
)

// A Phase is a plugin's Admit or Validate.
type Phase func(context.Context, admission.Attributes, admission.ObjectInterfaces) error

// Intercept wraps each phase that a plugin has. The result takes part in no other.
func Intercept(plugin admission.Interface, wrap func(next Phase) Phase) admission.Interface {
	m, mutates := plugin.(admission.MutationInterface)
	v, validates := plugin.(admission.ValidationInterface)
	switch {
	case mutates && validates:
		return mutatorAndValidator{mutator{plugin, wrap(m.Admit)}, validator{plugin, wrap(v.Validate)}}
	case mutates:
		return mutator{plugin, wrap(m.Admit)}
	case validates:
		return validator{plugin, wrap(v.Validate)}
	}
	return plugin
}

type mutator struct {
	admission.Interface
	admit Phase
}

func (m mutator) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return m.admit(ctx, a, o)
}

type validator struct {
	admission.Interface
	validate Phase
}

func (v validator) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return v.validate(ctx, a, o)
}

type mutatorAndValidator struct {
	mutator
	validator
}

func (b mutatorAndValidator) Handles(op admission.Operation) bool { return b.mutator.Handles(op) }
