package standalone

import (
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/internal/server/pendingnamespace"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/plugin/defaultstorageclass"
	"github.com/vestibule/vestibule/plugin/limitranger"
	"github.com/vestibule/vestibule/plugin/podpreset"
	"github.com/vestibule/vestibule/plugin/resourcequota"
	"github.com/vestibule/vestibule/standalone/internal/namespace"
	"github.com/vestibule/vestibule/standalone/internal/quota"
)

// newAdmissionOptions turns on each plugin that does nothing until someone stores an object of an API that the server serves.
func newAdmissionOptions() *options.AdmissionOptions {
	o := options.NewAdmissionOptions()
	o.DefaultOffPlugins.Delete(defaultstorageclass.PluginName, limitranger.PluginName, podpreset.PluginName, resourcequota.PluginName)
	return o
}

// applyAdmission builds the admission chain. Clients, informers, storage and the authorizer are set, and no store exists yet.
func (o *Options) applyAdmission(c *server.RecommendedConfig) error {
	if err := pendingnamespace.Show(c); err != nil {
		return err
	}
	fence := namespace.InstallFence(c)
	recount, err := quota.Install(c)
	if err != nil {
		return err
	}
	if err := o.Admission.ApplyTo(c, fence, recount); err != nil {
		return err
	}
	rule, err := pendingnamespace.NewRule(c.ClientConfig, c)
	c.AdmissionControl = admission.NewChainHandler(rule, c.AdmissionControl)
	return err
}
