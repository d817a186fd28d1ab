// Package securitycontextdeny refuses pods that choose their own user, groups or SELinux context.
// Kubernetes removed it in 1.30.
package securitycontextdeny

import (
	"context"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "SecurityContextDeny"

var scope = adapter.Scope{Pods: true, Updates: true, Subresources: []string{"ephemeralcontainers"}}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{Name: PluginName, New: adapter.Plain(newPlugin), Rules: scope.Rules(), SelfContained: true}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface { return &plugin{adapter.Base{Name: PluginName, Scope: scope}} }

type plugin struct{ adapter.Base }

var _ admission.ValidationInterface = (*plugin)(nil)

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Check(ctx, a, check)
}

func check(_ context.Context, r adapter.Request) (violations adapter.Violations, _ error) {
	if sc := r.Pod.SecurityContext; sc != nil {
		deny := func(name string, value any) {
			violations.Add(r.PodPath.Child("securityContext", name), "must not be set, but is %v", value)
		}
		if sc.SupplementalGroups != nil {
			deny("supplementalGroups", sc.SupplementalGroups)
		}
		if sc.SELinuxOptions != nil {
			deny("seLinuxOptions", label(sc.SELinuxOptions))
		}
		if sc.RunAsUser != nil {
			deny("runAsUser", *sc.RunAsUser)
		}
		if sc.FSGroup != nil {
			deny("fsGroup", *sc.FSGroup)
		}
	}
	for c := range r.Containers() {
		sc := c.SecurityContext
		if sc == nil {
			continue
		}
		deny := func(name string, value any) {
			violations.Add(c.Path(r.PodPath).Child("securityContext", name), "must not be set, but is %v in container %q", value, c.Name)
		}
		if sc.SELinuxOptions != nil {
			deny("seLinuxOptions", label(sc.SELinuxOptions))
		}
		if sc.RunAsUser != nil {
			deny("runAsUser", *sc.RunAsUser)
		}
	}
	return violations, nil
}

// label writes the options as SELinux does, in quotes.
func label(o *corev1.SELinuxOptions) string {
	return strconv.Quote(strings.Join([]string{o.User, o.Role, o.Type, o.Level}, ":"))
}
