// Package initializers is the admission plugin that makes a new object wait for its initializers.
//
// It needs the storage filter and the held create that package options installs, so it is
// registered there, and cannot be served as a webhook.
package initializers

import (
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	gate "github.com/vestibule/vestibule/internal/gate/admission"
)

// PluginName is the plugin's name in --enable-admission-plugins and --disable-admission-plugins.
const PluginName = gate.PluginName

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:           PluginName,
	New:            gate.NewPlugin,
	Place:          descriptor.Gate,
	OnByDefault:    true,
	WhyNotWarnOnly: "cannot run without effect; try an initializer on a few namespaces instead",
}
