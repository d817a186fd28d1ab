// Package persistentvolumelabel is the PersistentVolumeLabel admission plugin. It labels a new
// PersistentVolume with its zone and region, and requires the nodes that use it to be there.
//
// Where a volume is comes from a [Source]. The plugin's configuration offers two, an inventory
// file and a CSI volume's own attributes. [WithSource] adds another, such as a cloud's API.
package persistentvolumelabel

import (
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
	"github.com/vestibule/vestibule/plugin/internal/typed"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "PersistentVolumeLabel"

// Source knows where volumes are.
type Source interface {
	// Lookup returns nil for a type of volume that the source does not know. An error refuses
	// the volume. Lookup must not change the volume, and is called for dry runs too.
	Lookup(context.Context, *corev1.PersistentVolume) (*Topology, error)
}

// Topology is where a volume is. It has a zone or a region, or both.
type Topology struct {
	// Zones has several entries for a volume that is replicated across them.
	Zones  []string `json:"zones,omitempty"`
	Region string   `json:"region,omitempty"`
}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{Name: PluginName, New: newPlugin, Rules: descriptor.Rules{Fixed: descriptor.Core("persistentvolumes")}}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin(config io.Reader) (admission.Interface, error) {
	sources, err := loadConfig(config)
	if err != nil {
		return nil, err
	}
	return &plugin{Handler: admission.NewHandler(admission.Create), sources: sources}, nil
}

// WithSource returns a plugin initializer that adds a source. It is asked after the configured ones.
func WithSource(source Source) admission.PluginInitializer { return sourceInitializer{source} }

type sourceInitializer struct{ source Source }

func (s sourceInitializer) Initialize(candidate admission.Interface) {
	if p, ok := candidate.(*plugin); ok {
		p.sources = append(p.sources, s.source)
	}
}

type plugin struct {
	*admission.Handler
	sources []Source
}

var (
	_ admission.MutationInterface       = (*plugin)(nil)
	_ admission.InitializationValidator = (*plugin)(nil)
)

func (p *plugin) ValidateInitialization() error {
	if len(p.sources) == 0 {
		klog.Background().Info("The plugin will label no volume: its configuration names no inventory and no CSI driver", "plugin", PluginName)
	}
	return nil
}

// Admit places the volume by the first source that knows its type.
func (p *plugin) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	if a.GetResource().GroupResource() != corev1.Resource("persistentvolumes") || a.GetSubresource() != "" {
		return nil
	}
	volume, err := typed.Read[corev1.PersistentVolume](a.GetObject(), o)
	if err != nil {
		return err
	}
	for _, source := range p.sources {
		topology, err := source.Lookup(ctx, volume)
		if err == nil && topology != nil {
			err = topology.validate()
		}
		if err != nil {
			return adapter.Forbid(a, PluginName, fmt.Errorf("cannot tell where the volume is: %w", err))
		}
		if topology != nil {
			return store(volume, place(volume, *topology), a.GetObject(), o)
		}
	}
	return nil
}

// store carries what place has changed over to the request's object.
func store(volume *corev1.PersistentVolume, affinityChanged bool, obj runtime.Object, o admission.ObjectInterfaces) error {
	switch obj := obj.(type) {
	case *corev1.PersistentVolume:
		return nil
	case *unstructured.Unstructured:
		obj.SetLabels(volume.Labels)
		if !affinityChanged {
			return nil
		}
		required, err := runtime.DefaultUnstructuredConverter.ToUnstructured(volume.Spec.NodeAffinity.Required)
		if err != nil {
			return err
		}
		return unstructured.SetNestedMap(obj.Object, required, "spec", "nodeAffinity", "required")
	}
	return o.GetObjectConvertor().Convert(volume, obj, nil)
}
