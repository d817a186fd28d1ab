package options

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/initializers"
)

// originals are what the library put in the exported fields. An embedder who edits a
// field edits these too, but one who assigns to it does not, and so the loss can be seen.
type originals struct {
	plugins    *admission.Plugins
	defaultOff sets.Set[string]
	// order is a copy, as of the last call of Register.
	order []string
}

func (o *AdmissionOptions) validateEdits() []error {
	if o.originals.plugins == nil {
		return []error{errors.New("these admission options lack the library's plugins: make them with NewAdmissionOptions")}
	}
	if lost := sets.New(o.originals.plugins.Registered()...).Delete(o.Plugins.Registered()...); len(lost) > 0 {
		return []error{fmt.Errorf("the field Plugins was replaced, which drops the admission plugins %q: "+
			"register the server's own plugins in these options, and do not copy other options over them", sets.List(lost))}
	}
	if lost := o.originals.defaultOff.Difference(o.DefaultOffPlugins); len(lost) > 0 {
		return []error{fmt.Errorf("the field DefaultOffPlugins was replaced, which turns on the admission plugins %q: "+
			"change it with Insert and Delete", sets.List(lost))}
	}
	return nil
}

// required returns the plugins that an administrator cannot turn off.
func (o *AdmissionOptions) required() sets.Set[string] {
	required := o.RequiredPlugins.Clone()
	if len(o.compiledIn.imposed) > 0 {
		required.Insert(initializers.PluginName)
	}
	return required
}

// restore puts each plugin of original that order lacks after the one that it followed there.
func restore(order, original []string) []string {
	next := 0
	for _, name := range original {
		if i := slices.Index(order, name); i >= 0 {
			next = i + 1
			continue
		}
		order = slices.Insert(order, next, name)
		next++
	}
	return order
}
