package options

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	mutatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/mutating"
	validatingwebhook "k8s.io/apiserver/pkg/admission/plugin/webhook/validating"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/internal/inspect/explain"
	"github.com/vestibule/vestibule/internal/inspect/warnonly"
	"github.com/vestibule/vestibule/plugin/initializers"
)

// rollout holds the settings for trying plugins without effect.
type rollout struct {
	warnPlugins []string
}

func (r *rollout) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&r.warnPlugins, "warn-admission-plugins", r.warnPlugins,
		"Go admission plugins to run without effect. What they would have refused or changed becomes a warning, an audit annotation and a count.")
}

func (o *AdmissionOptions) validateRollout() []error {
	var errs []error
	for _, name := range sets.List(pluginSet(o.rollout.warnPlugins)) {
		if reason := o.whyNotWarnOnly(name); reason != "" {
			errs = append(errs, fmt.Errorf("--warn-admission-plugins names %q, which %s", name, reason))
		}
	}
	return errs
}

// whyNotWarnOnly returns "" if the named plugin can run without effect.
func (o *AdmissionOptions) whyNotWarnOnly(name string) string {
	switch name {
	case initializers.PluginName:
		return "cannot run without effect; try an initializer on a few namespaces instead"
	case resourcequota.PluginName:
		return "cannot count usage without enforcing it; try a generous quota instead"
	case mutatingpolicy.PluginName, mutatingwebhook.PluginName, validatingpolicy.PluginName, validatingwebhook.PluginName:
		return "runs every policy or webhook of its kind; use their own validationActions or selectors instead"
	}
	switch registered := o.Plugins.Registered(); {
	case !sets.New(registered...).Has(name):
		return "is unknown; the plugins are " + strings.Join(registered, ", ")
	case o.RequiredPlugins.Has(name):
		return "this server requires"
	case pluginSet(o.DisablePlugins).Has(name):
		return "--disable-admission-plugins names too"
	}
	return ""
}

// applyRollout lets a dry run ask for an explanation, and returns the outermost decorators of each plugin.
func (o *AdmissionOptions) applyRollout(c *server.RecommendedConfig) admission.Decorators {
	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		return buildChain(explain.Filter(api), c)
	}
	warnPlugins := pluginSet(o.rollout.warnPlugins)
	return admission.Decorators{
		admission.DecoratorFunc(func(plugin admission.Interface, name string) admission.Interface {
			if warnPlugins.Has(name) {
				return warnonly.Decorate(plugin, name)
			}
			return plugin
		}),
		admission.DecoratorFunc(explain.Decorate),
	}
}
