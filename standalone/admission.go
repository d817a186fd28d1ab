package standalone

import (
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/options"
)

// registerPlugins adds the admission plugins that only a standalone server has.
func registerPlugins(*options.AdmissionOptions) {}

// applyAdmission builds the admission chain. Clients, informers, storage and the authorizer are set, and no store exists yet.
func (o *Options) applyAdmission(c *server.RecommendedConfig) error {
	return o.Admission.ApplyTo(c)
}
