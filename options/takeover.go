package options

import (
	"errors"
	"reflect"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
)

// TakeOver returns the admission options of a server that uses upstream's RecommendedOptions, and
// sets their Admission field to nil. Call it before either options' AddFlags.
//
// The server keeps its plugins, their order and defaults, its decorators, its ExtraAdmissionInitializers
// and its FeatureGate. A plugin of its own that has the name of a classic one is used in that one's place.
// To register a plugin later, use the fields of the result.
//
// ExtraAdmissionInitializers is called once if it is set before this call. If it is set later, it is
// called by both ApplyTo methods, and the plugins get the second result.
func TakeOver(recommended *genericoptions.RecommendedOptions) *AdmissionOptions {
	replaced := recommended.Admission
	if replaced == nil {
		replaced = genericoptions.NewAdmissionOptions()
	}
	o := extend(*replaced)
	o.takeover = &takeover{recommended: recommended, replaced: replaced, asFound: *replaced}
	recommended.Admission = nil
	if extra := recommended.ExtraAdmissionInitializers; extra != nil {
		recommended.ExtraAdmissionInitializers = oncePerConfig(extra)
	}
	return o
}

// takeover is what [TakeOver] took the place of. It is nil for options that started empty.
type takeover struct {
	recommended *genericoptions.RecommendedOptions
	replaced    *genericoptions.AdmissionOptions
	asFound     genericoptions.AdmissionOptions
}

func (t *takeover) validate() []error {
	if t == nil || reflect.DeepEqual(*t.replaced, t.asFound) {
		return nil
	}
	return []error{errors.New("the admission options that TakeOver replaced were changed afterwards, which has no effect: " +
		"call TakeOver before RecommendedOptions.AddFlags, and edit the options that it returns")}
}

// initializers reads the field late, since a server may set it just before it applies its options.
func (t *takeover) initializers(c *server.RecommendedConfig) ([]admission.PluginInitializer, error) {
	if t == nil || t.recommended.ExtraAdmissionInitializers == nil {
		return nil, nil
	}
	return t.recommended.ExtraAdmissionInitializers(c)
}

type initializersFunc = func(*server.RecommendedConfig) ([]admission.PluginInitializer, error)

// oncePerConfig keeps the result, which RecommendedOptions.ApplyTo asks for and drops.
func oncePerConfig(extra initializersFunc) initializersFunc {
	var (
		config *server.RecommendedConfig
		result []admission.PluginInitializer
		err    error
	)
	return func(c *server.RecommendedConfig) ([]admission.PluginInitializer, error) {
		if c != config {
			config = c
			result, err = extra(c)
		}
		return result, err
	}
}
