package admit

import "slices"

// Mutates reports whether the plugin has a mutator. Its type has both phases, whatever it was made of.
func (p *plugin) Mutates() bool {
	return slices.ContainsFunc(p.bindings, func(b *binding) bool { return !b.resource.validating })
}
