package options

import (
	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
)

// rollout holds the settings for trying plugins without effect.
type rollout struct{}

func (*rollout) addFlags(*pflag.FlagSet) {}

func (o *AdmissionOptions) validateRollout() []error { return nil }

// applyRollout returns the outermost decorators of each plugin.
func (o *AdmissionOptions) applyRollout(*server.RecommendedConfig) admission.Decorators { return nil }
