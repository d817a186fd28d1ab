package options

import (
	"fmt"
	"slices"

	"k8s.io/apiserver/pkg/admission"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
)

// A RegisterOption changes where [AdmissionOptions.Register] places a plugin, or whether it is on.
type RegisterOption func(*placement)

// Before places a plugin just before the named one.
func Before(name string) RegisterOption {
	return func(p *placement) { p.neighbor, p.after = name, false }
}

// After places a plugin just after the named one. Start-up fails if it cannot run there:
// no mutator runs after Initializers, and no plugin after ResourceQuota.
func After(name string) RegisterOption {
	return func(p *placement) { p.neighbor, p.after = name, true }
}

// OffByDefault leaves a plugin off unless --enable-admission-plugins names it.
func OffByDefault() RegisterOption {
	return func(p *placement) { p.off = true }
}

// Register adds a plugin to the registry and to the order. Without options it is on, and it runs
// after the plugins registered earlier and before the mutating policies and webhooks.
// A taken name or an unknown neighbor is reported by Validate.
func (o *AdmissionOptions) Register(name string, factory admission.Factory, options ...RegisterOption) {
	p := placement{name: name}
	for _, option := range options {
		option(&p)
	}
	index := defaultPlace(o.RecommendedPluginOrder)
	if p.neighbor != "" {
		index = slices.Index(o.RecommendedPluginOrder, p.neighbor)
	}
	var mistake error
	switch {
	case name == "" || factory == nil:
		mistake = fmt.Errorf("admission plugin %q needs both a name and a factory", name)
	case slices.Contains(o.Plugins.Registered(), name):
		mistake = fmt.Errorf("admission plugin %q is registered twice", name)
	case index < 0:
		mistake = fmt.Errorf("admission plugin %q is placed next to %q, which is not in the order", name, p.neighbor)
	}
	if mistake != nil {
		o.mistakes = append(o.mistakes, mistake)
		return
	}
	if p.after {
		index++
	}
	o.Plugins.Register(name, factory)
	o.RecommendedPluginOrder = slices.Insert(o.RecommendedPluginOrder, index, name)
	o.originals.order = o.order()
	o.placements = append(o.placements, p)
	if p.off {
		o.DefaultOffPlugins.Insert(name)
	}
}

// defaultPlace returns the index in order at which an embedder's plugin goes.
func defaultPlace(order []string) int {
	index := slices.IndexFunc(order, func(name string) bool {
		return name == mutatingpolicy.PluginName || name == mutatingwebhook.PluginName
	})
	if index < 0 {
		return len(order)
	}
	return index
}
