package options

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"

	"github.com/vestibule/vestibule/plugin/initializers"
)

// A placement is where a plugin was asked to run, and whether it is on.
type placement struct {
	name, neighbor string
	after          bool
	off            bool
}

func (p placement) refuse(reason string) error {
	side := "before"
	if p.after {
		side = "after"
	}
	return fmt.Errorf("admission plugin %q cannot run %s %q: %s", p.name, side, p.neighbor, reason)
}

// validatePlacements refuses an order that puts a plugin on the wrong side of its neighbor, if both are on.
func (o *AdmissionOptions) validatePlacements() []error {
	enabled := o.enabledPlugins()
	var errs []error
	for _, p := range o.placements {
		own, neighbor := slices.Index(enabled, p.name), slices.Index(enabled, p.neighbor)
		switch {
		case own < 0 || neighbor < 0 || p.after == (own > neighbor):
		case p.neighbor == resourcequota.PluginName:
			errs = append(errs, p.refuse("quota is always last, so that a refused request is never charged"))
		default:
			errs = append(errs, p.refuse("RecommendedPluginOrder has them the other way round"))
		}
	}
	return errs
}

// lateMutators is a decorator that finds the mutators that were placed after Initializers.
// Only a plugin that has been built shows whether it mutates.
type lateMutators struct {
	placements []placement
	enabled    []string
	err        error
}

func (l *lateMutators) Decorate(plugin admission.Interface, name string) admission.Interface {
	for _, p := range l.placements {
		if p.name == name && p.after && p.neighbor == initializers.PluginName && slices.Contains(l.enabled, p.neighbor) && mutates(plugin) {
			l.err = errors.Join(l.err, p.refuse("it mutates, and steps are matched when every mutator has run; to edit an object after its steps, add an initializer"))
		}
	}
	return plugin
}

func mutates(plugin admission.Interface) bool {
	if knows, ok := plugin.(interface{ Mutates() bool }); ok {
		return knows.Mutates()
	}
	_, ok := plugin.(admission.MutationInterface)
	return ok
}
