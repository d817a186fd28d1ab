package options

import (
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
)

// catalog holds the settings of the classic plugins.
type catalog struct{}

func (o *AdmissionOptions) registerCatalog() {}

func (*catalog) addFlags(*pflag.FlagSet) {}

func (*catalog) validate() []error { return nil }

// applyCatalog returns what the classic plugins need besides the generic plugin initializer.
func (o *AdmissionOptions) applyCatalog(*server.RecommendedConfig) ([]admission.PluginInitializer, error) {
	return nil, nil
}

// currentName returns the name that a plugin has today.
func currentName(name string) string { return name }
