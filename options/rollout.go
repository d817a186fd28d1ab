package options

import (
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/inspect/explain"
	"github.com/vestibule/vestibule/internal/inspect/warnonly"
)

func (o *AdmissionOptions) validateRollout() []error {
	var errs []error
	for _, name := range sets.List(catalog.Names(o.warnPlugins)) {
		if reason := o.whyNotWarnOnly(name); reason != "" {
			errs = append(errs, fmt.Errorf("--warn-admission-plugins names %q, which %s", name, reason))
		}
	}
	return errs
}

// whyNotWarnOnly returns "" if the named plugin can run without effect.
func (o *AdmissionOptions) whyNotWarnOnly(name string) string {
	switch registered := o.Plugins.Registered(); {
	case o.described[name].WhyNotWarnOnly != "":
		return o.described[name].WhyNotWarnOnly
	case !sets.New(registered...).Has(name):
		return "is unknown; the plugins are " + strings.Join(registered, ", ")
	case o.RequiredPlugins.Has(name):
		return "this server requires"
	case catalog.Names(o.DisablePlugins).Has(name):
		return "--disable-admission-plugins names too"
	}
	return ""
}

// explainDryRuns lets a dry run ask for an explanation.
func explainDryRuns(c *server.RecommendedConfig) {
	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		return buildChain(explain.Filter(api), c)
	}
}

// rolloutDecorators returns the outermost decorators of each plugin.
func (o *AdmissionOptions) rolloutDecorators() admission.Decorators {
	return admission.Decorators{
		admission.DecoratorFunc(func(plugin admission.Interface, name string) admission.Interface {
			if catalog.Names(o.warnPlugins).Has(name) {
				return warnonly.Decorate(plugin, name)
			}
			return plugin
		}),
		admission.DecoratorFunc(explain.Decorate),
	}
}
