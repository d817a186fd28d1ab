// Package podpreset adds environment variables, volumes and mounts to new pods, from the
// [v1alpha1.PodPreset] objects of their namespace. Kubernetes removed it in 1.20.
package podpreset

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "PodPreset"

const (
	excludeKey    = "podpreset.admission.kubernetes.io/exclude"
	appliedPrefix = "podpreset.admission.kubernetes.io/podpreset-"
)

var scope = adapter.Scope{Pods: true}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:  PluginName,
	New:   adapter.Plain(newPlugin),
	Rules: scope.Rules(),
	CRD:   "podpresets.yaml",
	// It has no Watches: it brings its own informer, which copes with an absent or forbidden API.
	Permissions: []rbacv1.PolicyRule{
		descriptor.Allow(v1alpha1.PodPresets.Group, v1alpha1.PodPresets.Resource, "list", "watch"),
		// This tells a CRD that is not installed from one that a restarting cluster has yet to serve.
		{
			APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"},
			ResourceNames: []string{v1alpha1.PodPresets.GroupResource().String()}, Verbs: []string{"get"},
		},
	},
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface {
	return &plugin{Base: adapter.Base{Name: PluginName, Scope: scope}}
}

type plugin struct {
	adapter.Base
	adapter.Clients
	// source is nil if another chain that shares the factory made the informer.
	source  *hostapi.Resource
	presets *adapter.Digest[[]*preset]
}

var _ admission.MutationInterface = (*plugin)(nil)

func (p *plugin) ValidateInitialization() error {
	return p.SetUp(func() (err error) {
		// The factory runs the informer. Its objects are unstructured, so that one malformed preset
		// does not keep the others from loading.
		informer := p.Informers.InformerFor(&v1alpha1.PodPreset{}, func(host kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
			p.source = hostapi.NewResource(v1alpha1.PodPresets, host.Discovery().RESTClient(), p.Dynamic.Resource(v1alpha1.PodPresets))
			return p.source.NewInformer(&unstructured.Unstructured{}, 0)
		})
		p.Need(v1alpha1.PodPresets.GroupResource().String(), informer.HasSynced)
		p.presets, err = adapter.NewDigest(informer, compile)
		return err
	})
}

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(ctx context.Context, r adapter.Request) error {
		if p.source != nil {
			// The cache stops following the presets when the permission is withdrawn.
			if err := p.source.Refusal(); err != nil {
				return adapter.Unavailable(PluginName, err)
			}
		}
		presets, found := p.presets.Get(r.GetNamespace())
		if !found || isExempt(r.PodMeta) {
			return nil
		}
		if own, ok := r.GetObject().(metav1.Object); ok && isExempt(own) {
			return nil
		}
		podLabels := labels.Set(r.PodMeta.GetLabels())
		matching := make([]*preset, 0, 8)
		for _, preset := range presets {
			switch {
			case !preset.selector.Matches(podLabels):
			case preset.fault != nil:
				adapter.Warn(ctx, PluginName, "preset %q is malformed and was skipped: %v", preset.Name, preset.fault)
			default:
				matching = append(matching, preset)
			}
		}
		for _, conflict := range apply(r.View, matching) {
			adapter.Warn(ctx, PluginName, "no preset was applied: %s", conflict)
		}
		return nil
	})
}

func isExempt(obj metav1.Object) bool {
	exclude, _ := metadata.Annotation(obj, excludeKey)
	_, mirror := metadata.Annotation(obj, corev1.MirrorPodAnnotationKey)
	return exclude == "true" || mirror
}

// preset is a PodPreset that is ready to match.
type preset struct {
	v1alpha1.PodPreset
	// selector matches everything if it is itself at fault, so that someone is warned.
	selector labels.Selector
	// key is the annotation that marks a pod as having the preset.
	key   string
	fault error
}

func compile(objects []*unstructured.Unstructured) []*preset {
	presets := make([]*preset, len(objects))
	for i, obj := range objects {
		p := &preset{selector: labels.Everything(), key: appliedPrefix + obj.GetName()}
		document, err := obj.MarshalJSON()
		if err == nil {
			err = manifest.Unmarshal(document, &p.PodPreset)
		}
		selector, selectorErr := metav1.LabelSelectorAsSelector(&p.Spec.Selector)
		if selectorErr == nil {
			p.selector = selector
		}
		p.Name, p.fault = obj.GetName(), cmp.Or(err, selectorErr)
		presets[i] = p
	}
	return presets
}
