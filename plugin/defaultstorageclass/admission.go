// Package defaultstorageclass gives the default StorageClass to new claims and claim templates
// that name none.
package defaultstorageclass

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "DefaultStorageClass"

const (
	isDefault     = "storageclass.kubernetes.io/is-default-class"
	isDefaultBeta = "storageclass.beta.kubernetes.io/is-default-class"
)

// config is the plugin's section of the admission configuration file.
type config struct {
	// MultipleDefaults is "Refuse", the default, or "Newest".
	MultipleDefaults string `json:"multipleDefaults"`
}

var scope = adapter.Scope{Claims: true}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:    PluginName,
	New:     newPlugin,
	Rules:   scope.Rules(),
	Watches: []hostapi.Watch{hostapi.WatchOf(&storagev1.StorageClass{})},
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin(section io.Reader) (admission.Interface, error) {
	c := config{MultipleDefaults: "Refuse"}
	if err := manifest.Decode(section, &c); err != nil {
		return nil, err
	}
	if c.MultipleDefaults != "Refuse" && c.MultipleDefaults != "Newest" {
		return nil, fmt.Errorf("multipleDefaults must be Refuse or Newest, not %q", c.MultipleDefaults)
	}
	return &plugin{Base: adapter.Base{Name: PluginName, Scope: scope}, pickNewest: c.MultipleDefaults == "Newest"}, nil
}

type plugin struct {
	adapter.Base
	adapter.Clients
	pickNewest bool
	defaults   *adapter.Digest[[]string]
}

var _ admission.MutationInterface = (*plugin)(nil)

func (p *plugin) ValidateInitialization() error {
	return p.SetUp(func() (err error) {
		informer := p.Informers.Storage().V1().StorageClasses().Informer()
		p.Need("storageclasses", informer.HasSynced)
		p.defaults, err = adapter.NewDigest(informer, defaultNames)
		return err
	})
}

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(_ context.Context, r adapter.Request) error {
		defaults, _ := p.defaults.Get("")
		var violations adapter.Violations
		for _, claim := range r.Claims {
			_, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]
			switch {
			case annotated || claim.Spec.StorageClassName != nil || len(defaults) == 0:
			case len(defaults) == 1 || p.pickNewest:
				claim.Spec.StorageClassName = new(defaults[0])
			default:
				violations.Add(claim.SpecPath.Child("storageClassName"),
					"must be set while more than one storage class is marked as the default: %q", defaults)
			}
		}
		return adapter.Deny(r.Attributes, PluginName, violations)
	})
}

// defaultNames returns the names of the default classes: the newest first, and then by name.
func defaultNames(classes []*storagev1.StorageClass) (names []string) {
	slices.SortFunc(classes, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, class := range classes {
		if class.Annotations[isDefault] == "true" || class.Annotations[isDefaultBeta] == "true" {
			names = append(names, class.Name)
		}
	}
	return names
}
