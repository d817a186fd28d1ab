// Package initializers is the admission plugin that makes a new object wait for its initializers.
//
// It needs the storage filter and the held create that package options installs, so it is
// registered there, and cannot be added to upstream's options or served as a webhook.
package initializers

import (
	"k8s.io/apiserver/pkg/admission"

	gate "github.com/vestibule/vestibule/internal/gate/admission"
)

// PluginName is the plugin's name in --enable-admission-plugins and --disable-admission-plugins.
const PluginName = gate.PluginName

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { plugins.Register(PluginName, gate.NewPlugin) }
