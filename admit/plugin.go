package admit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// Plugin makes one admission plugin of the admitters, for
// AdmissionOptions.Register. Each runs in its own phase, in the order given.
//
// A Mutator or Validator that implements WantsExternalKubeClientSet,
// WantsExternalKubeInformerFactory or WantsDynamicClient, from
// k8s.io/apiserver/pkg/admission/initializer, is given what it wants, and then
// asked to ValidateInitialization if it has that method.
func Plugin(admitters ...Admitter) admission.Factory {
	return ConfiguredPlugin(func(struct{}) ([]Admitter, error) { return admitters, nil })
}

// ConfiguredPlugin is Plugin for admitters that have settings. When the server
// starts, build gets the plugin's section of --admission-control-config-file,
// or the zero C if there is none. A field that C lacks, or an error from build,
// stops the server from starting.
func ConfiguredPlugin[C any](build func(config C) ([]Admitter, error)) admission.Factory {
	return func(section io.Reader) (admission.Interface, error) {
		var config C
		if err := manifest.Decode(section, &config); err != nil {
			return nil, fmt.Errorf("reading the plugin's configuration: %w", err)
		}
		admitters, err := build(config)
		if err != nil {
			return nil, err
		}
		p := &plugin{}
		for _, admitter := range admitters {
			b, err := bind(admitter)
			if err != nil {
				return nil, err
			}
			p.bindings = append(p.bindings, b)
		}
		return p, nil
	}
}

type plugin struct {
	bindings []*binding
}

var (
	_ admission.MutationInterface                  = (*plugin)(nil)
	_ admission.ValidationInterface                = (*plugin)(nil)
	_ admission.InitializationValidator            = (*plugin)(nil)
	_ initializer.WantsExternalKubeClientSet       = (*plugin)(nil)
	_ initializer.WantsExternalKubeInformerFactory = (*plugin)(nil)
	_ initializer.WantsDynamicClient               = (*plugin)(nil)
)

// SetPluginName tells the plugin the name that it was registered under, which
// a factory is not told.
func (p *plugin) SetPluginName(name string) {
	for _, b := range p.bindings {
		b.name = name
	}
}

// Mutates reports whether the plugin has a mutator. Its type has both phases, whatever it was made of.
func (p *plugin) Mutates() bool {
	return slices.ContainsFunc(p.bindings, func(b *binding) bool { return !b.resource.validating })
}

func (p *plugin) Handles(operation admission.Operation) bool {
	return slices.ContainsFunc(p.bindings, func(b *binding) bool { return slices.Contains(b.operations, operation) })
}

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return p.run(ctx, a, o, false)
}

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return p.run(ctx, a, o, true)
}

func (p *plugin) run(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces, validating bool) error {
	for _, b := range p.bindings {
		if b.resource.validating != validating {
			continue
		}
		if err := b.run(ctx, a, o); err != nil {
			return err
		}
	}
	return nil
}

func (p *plugin) SetExternalKubeClientSet(client kubernetes.Interface) {
	forEach(p, func(w initializer.WantsExternalKubeClientSet) { w.SetExternalKubeClientSet(client) })
}

func (p *plugin) SetExternalKubeInformerFactory(factory informers.SharedInformerFactory) {
	forEach(p, func(w initializer.WantsExternalKubeInformerFactory) { w.SetExternalKubeInformerFactory(factory) })
}

func (p *plugin) SetDynamicClient(client dynamic.Interface) {
	forEach(p, func(w initializer.WantsDynamicClient) { w.SetDynamicClient(client) })
}

func (p *plugin) ValidateInitialization() (err error) {
	forEach(p, func(v admission.InitializationValidator) { err = errors.Join(err, v.ValidateInitialization()) })
	return err
}

// forEach visits the mutators and validators that implement I.
func forEach[I any](p *plugin, visit func(I)) {
	for _, b := range p.bindings {
		if i, ok := implementation(b.admitter).(I); ok {
			visit(i)
		}
	}
}

// implementation returns the value that the embedder wrote.
func implementation(admitter Admitter) interface{ Resource() Resource } {
	if adapter, ok := admitter.(validatorAdapter); ok {
		return adapter.validator
	}
	return admitter
}
