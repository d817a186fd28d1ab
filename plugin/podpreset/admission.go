// Package podpreset adds environment variables, volumes and mounts to new pods, from the
// [v1alpha1.PodPreset] objects of their namespace. Kubernetes removed it in 1.20.
package podpreset

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/apis/v1alpha1"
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

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) {
	adapter.RegisterPlain(plugins, PluginName, func() admission.Interface {
		return &plugin{Base: adapter.Base{Name: PluginName, Scope: adapter.Scope{Pods: true}}}
	})
}

type plugin struct {
	adapter.Base
	client  dynamic.Interface
	factory informers.SharedInformerFactory
	// source is nil if another chain that shares the factory made the informer.
	source  *hostapi.Resource
	presets *adapter.Digest[[]*preset]
}

var (
	_ admission.MutationInterface                  = (*plugin)(nil)
	_ initializer.WantsDynamicClient               = (*plugin)(nil)
	_ initializer.WantsExternalKubeInformerFactory = (*plugin)(nil)
)

func (p *plugin) SetDynamicClient(client dynamic.Interface) { p.client = client }

func (p *plugin) SetExternalKubeInformerFactory(factory informers.SharedInformerFactory) {
	p.factory = factory
}

func (p *plugin) ValidateInitialization() (err error) {
	if p.client == nil || p.factory == nil {
		return errors.New("missing dynamic client or informer factory")
	}
	if p.presets != nil {
		return nil
	}
	// The factory runs the informer. Its objects are unstructured, so that one malformed preset
	// does not keep the others from loading.
	informer := p.factory.InformerFor(&v1alpha1.PodPreset{}, func(host kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
		p.source = hostapi.NewResource(v1alpha1.PodPresets, host.Discovery().RESTClient(), p.client.Resource(v1alpha1.PodPresets))
		return cache.NewSharedIndexInformer(p.source, &unstructured.Unstructured{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	})
	p.Need(v1alpha1.PodPresets.GroupResource().String(), informer.HasSynced)
	p.presets, err = adapter.NewDigest(informer, compile)
	return err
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
