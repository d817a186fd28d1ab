package adapter

import (
	"fmt"
	"io"

	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// RegisterPlain registers a plugin that has no configuration. A section with settings for it is
// an error, since whoever wrote them expects an effect.
func RegisterPlain(plugins *admission.Plugins, name string, build func() admission.Interface) {
	plugins.Register(name, func(section io.Reader) (admission.Interface, error) {
		if err := manifest.Decode(section, &struct{}{}); err != nil {
			return nil, fmt.Errorf("it takes no configuration: %w", err)
		}
		return build(), nil
	})
}
