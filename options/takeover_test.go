package options

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
)

func TestTakeOverKeepsTheChain(t *testing.T) {
	const upstream = "NamespaceLifecycle MutatingAdmissionPolicy MutatingAdmissionWebhook Initializers ValidatingAdmissionPolicy ValidatingAdmissionWebhook"
	for name, test := range map[string]struct {
		theirs func(*genericoptions.AdmissionOptions)
		want   string
	}{
		"nothing of its own": {func(*genericoptions.AdmissionOptions) {}, upstream},
		"its order and defaults": {func(o *genericoptions.AdmissionOptions) {
			for _, name := range []string{"First", "Off", "Last"} {
				o.Plugins.Register(name, idle)
			}
			o.RecommendedPluginOrder = slices.Concat([]string{"First", "Off"}, o.RecommendedPluginOrder, []string{"Last"})
			o.DefaultOffPlugins.Insert("Off")
		}, "First " + upstream + " Last"},
		"a plugin with a classic one's name": {func(o *genericoptions.AdmissionOptions) {
			resourcequota.Register(o.Plugins)
			o.RecommendedPluginOrder = append(o.RecommendedPluginOrder, resourcequota.PluginName)
		}, upstream + " ResourceQuota"},
		"none of upstream's plugins": {func(o *genericoptions.AdmissionOptions) {
			*o = genericoptions.AdmissionOptions{Plugins: admission.NewPlugins(), RecommendedPluginOrder: []string{"Mine"}}
			o.Plugins.Register("Mine", idle)
		}, "Initializers Mine"},
	} {
		t.Run(name, func(t *testing.T) {
			recommended := genericoptions.NewRecommendedOptions("", nil)
			test.theirs(recommended.Admission)
			o := TakeOver(recommended)
			if errs := o.Validate(); len(errs) > 0 || recommended.Admission != nil {
				t.Fatalf("got errors %v, and upstream's options are %v", errs, recommended.Admission)
			}
			if diff := cmp.Diff(strings.Fields(test.want), o.enabledPlugins()); diff != "" {
				t.Errorf("the chain (-want +got):\n%s", diff)
			}
		})
	}
}

func TestTakeOverRefusesWhatWouldBeLost(t *testing.T) {
	for want, takeOver := range map[string]func(*genericoptions.RecommendedOptions) *AdmissionOptions{
		"call TakeOver before": func(recommended *genericoptions.RecommendedOptions) *AdmissionOptions {
			flags := pflag.NewFlagSet("", pflag.PanicOnError)
			recommended.AddFlags(flags)
			o := TakeOver(recommended)
			_ = flags.Parse([]string{"--disable-admission-plugins=NamespaceLifecycle"})
			return o
		},
		`"Initializers" is registered twice`: func(recommended *genericoptions.RecommendedOptions) *AdmissionOptions {
			recommended.Admission.Plugins.Register("Initializers", idle)
			return TakeOver(recommended)
		},
	} {
		err := errors.Join(takeOver(genericoptions.NewRecommendedOptions("", nil)).Validate()...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestExtraInitializersAreMadeOnce(t *testing.T) {
	recommended, config, calls := genericoptions.NewRecommendedOptions("", nil), &server.RecommendedConfig{}, 0
	recommended.ExtraAdmissionInitializers = func(*server.RecommendedConfig) ([]admission.PluginInitializer, error) {
		calls++
		return []admission.PluginInitializer{admission.PluginInitializers{}}, nil
	}
	o := TakeOver(recommended)
	_, _ = recommended.ExtraAdmissionInitializers(config) // as RecommendedOptions.ApplyTo does
	if got, err := o.takeover.initializers(config); len(got) != 1 || err != nil || calls != 1 {
		t.Errorf("got %v and %v after %d calls, want one initializer after one call", got, err, calls)
	}
}
