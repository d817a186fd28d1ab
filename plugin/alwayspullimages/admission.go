// Package alwayspullimages makes every container pull its image, so that a pod cannot run a
// private image that another tenant left on the node.
package alwayspullimages

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "AlwaysPullImages"

var scope = adapter.Scope{Pods: true, Updates: true, Subresources: []string{"ephemeralcontainers"}}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{Name: PluginName, New: adapter.Plain(newPlugin), Rules: scope.Rules(), SelfContained: true}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface { return &plugin{adapter.Base{Name: PluginName, Scope: scope}} }

type plugin struct{ adapter.Base }

var (
	_ admission.MutationInterface   = (*plugin)(nil)
	_ admission.ValidationInterface = (*plugin)(nil)
)

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(_ context.Context, r adapter.Request) error {
		old, isPod := pullsOf(r.Old), adapter.IsPod(r.Attributes)
		newImage := false
		visit(r.View, func(p pull) { newImage = newImage || !old.images[p.image] })
		visit(r.View, func(p pull) {
			_, existed := old.policies[p.source]
			switch {
			case isPod && existed:
				// The policy is immutable. Validate explains that better than the schema would.
			case newImage || !old.has(p):
				*p.policy = corev1.PullAlways
			}
		})
		return nil
	})
}

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Check(ctx, a, func(_ context.Context, r adapter.Request) (violations adapter.Violations, _ error) {
		old := pullsOf(r.Old)
		visit(r.View, func(p pull) {
			if *p.policy != corev1.PullAlways && !old.has(p) {
				violations.Add(p.path(r.PodPath), "%q must pull image %q with policy Always, not %q", p.name, p.image, *p.policy)
			}
		})
		return violations, nil
	})
}

// source identifies a container or an image volume.
type source struct{ list, name string }

// pull is one use of an image.
type pull struct {
	source
	index  int
	image  string
	policy *corev1.PullPolicy
}

const volumes = "volumes"

func (p pull) path(pod *field.Path) *field.Path {
	at := pod.Child(p.list).Index(p.index)
	if p.list == volumes {
		return at.Child("image", "pullPolicy")
	}
	return at.Child("imagePullPolicy")
}

func visit(view workload.View, visitor func(pull)) {
	for c := range view.Containers() {
		visitor(pull{source{c.List, c.Name}, c.Index, c.Image, &c.ImagePullPolicy})
	}
	for i := range view.Pod.Volumes {
		if v := &view.Pod.Volumes[i]; v.Image != nil {
			visitor(pull{source{volumes, v.Name}, i, v.Image.Reference, &v.Image.PullPolicy})
		}
	}
}

// pulls is what a stored object pulls. It is empty for a create.
type pulls struct {
	images   map[string]bool
	policies map[source]corev1.PullPolicy
}

func pullsOf(view workload.View) pulls {
	if view.Pod == nil {
		return pulls{}
	}
	all := pulls{map[string]bool{}, map[source]corev1.PullPolicy{}}
	visit(view, func(p pull) { all.images[p.image], all.policies[p.source] = true, *p.policy })
	return all
}

// has reports whether p keeps its policy and brings no new image.
func (all pulls) has(p pull) bool {
	policy, existed := all.policies[p.source]
	return existed && policy == *p.policy && all.images[p.image]
}
