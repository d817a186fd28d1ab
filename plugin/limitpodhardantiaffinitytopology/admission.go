// Package limitpodhardantiaffinitytopology keeps a pod from shutting others out of a whole zone
// or region: a required anti-affinity may span only one node.
package limitpodhardantiaffinitytopology

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "LimitPodHardAntiAffinityTopology"

var scope = adapter.Scope{Pods: true, Updates: true}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:          PluginName,
	New:           adapter.Plain(newPlugin),
	Rules:         scope.Rules(),
	Aliases:       []string{"LimitPodHardAntiAffinity"},
	SelfContained: true,
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface { return &plugin{adapter.Base{Name: PluginName, Scope: scope}} }

type plugin struct{ adapter.Base }

var _ admission.ValidationInterface = (*plugin)(nil)

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Check(ctx, a, check)
}

func check(_ context.Context, r adapter.Request) (violations adapter.Violations, _ error) {
	affinity := r.Pod.Affinity
	if affinity == nil || affinity.PodAntiAffinity == nil {
		return nil, nil
	}
	for i, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if term.TopologyKey != corev1.LabelHostname {
			at := r.PodPath.Child("affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution").Index(i)
			violations.Add(at.Child("topologyKey"), "must be %q, not %q; a preferred term may use any key", corev1.LabelHostname, term.TopologyKey)
			// A term that shuts out other pods than before is a new offender.
			violations[len(violations)-1].Identity = term.String()
		}
	}
	return violations, nil
}
