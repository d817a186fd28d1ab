package options

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"

	"github.com/vestibule/vestibule/internal/catalog"
)

// order returns every registered plugin once. One that an assigned order leaves out keeps its place, and one that the
// embedder put only in the registry takes the default place. Quota goes last, so that a refused request is never charged.
func (o *AdmissionOptions) order() []string {
	var order []string
	for _, name := range o.RecommendedPluginOrder {
		if !slices.Contains(order, name) {
			order = append(order, name)
		}
	}
	order = restore(order, o.originals.order)
	unplaced := sets.New(o.Plugins.Registered()...).Delete(order...)
	order = slices.Insert(order, defaultPlace(order), sets.List(unplaced)...)
	if i := slices.Index(order, resourcequota.PluginName); i >= 0 {
		order = append(slices.Delete(order, i, i+1), resourcequota.PluginName)
	}
	return order
}

// enabledPlugins returns the plugins that are on, in order.
func (o *AdmissionOptions) enabledPlugins() []string {
	off := o.DefaultOffPlugins.Union(catalog.Names(o.DisablePlugins))
	off = off.Difference(catalog.Names(o.EnablePlugins)).Difference(o.required()).Difference(catalog.Names(o.warnPlugins))
	return slices.DeleteFunc(o.order(), off.Has)
}

func (o *AdmissionOptions) validatePlugins() []error {
	registered := sets.New(o.Plugins.Registered()...)
	enabled, disabled := catalog.Names(o.EnablePlugins), catalog.Names(o.DisablePlugins)

	var errs []error
	for _, list := range []struct {
		source string
		names  sets.Set[string]
	}{
		{"--enable-admission-plugins", enabled},
		{"--disable-admission-plugins", disabled},
		{"RequiredPlugins", o.RequiredPlugins},
		{"RecommendedPluginOrder", sets.New(o.RecommendedPluginOrder...)},
	} {
		if unknown := list.names.Difference(registered); len(unknown) > 0 {
			errs = append(errs, fmt.Errorf("%s names unknown plugins %q; the plugins are %s",
				list.source, sets.List(unknown), strings.Join(sets.List(registered), ", ")))
		}
	}
	if both := enabled.Intersection(disabled); len(both) > 0 {
		errs = append(errs, fmt.Errorf("%q are in both --enable-admission-plugins and --disable-admission-plugins", sets.List(both)))
	}
	if required := o.required().Intersection(disabled); len(required) > 0 {
		errs = append(errs, fmt.Errorf("--disable-admission-plugins names %q, which this server requires", sets.List(required)))
	}
	return errs
}
