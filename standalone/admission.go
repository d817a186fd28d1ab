package standalone

import (
	"k8s.io/apiserver/pkg/server"

	"github.com/vestibule/vestibule/standalone/internal/pendingnamespace"
	"github.com/vestibule/vestibule/standalone/internal/quota"
)

// applyAdmission builds the admission chain. Clients, informers, storage and the authorizer are set, and no store exists yet.
func (o *Options) applyAdmission(c *server.RecommendedConfig) error {
	if err := pendingnamespace.Show(c); err != nil {
		return err
	}
	recount, err := quota.Install(c)
	if err != nil {
		return err
	}
	if err := o.Admission.ApplyTo(c, recount); err != nil {
		return err
	}
	return pendingnamespace.Install(c)
}
