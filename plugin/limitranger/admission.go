// Package limitranger applies a namespace's LimitRanges: it fills in default requests and limits,
// and refuses containers, pods and claims that are out of bounds.
package limitranger

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "LimitRanger"

var scope = adapter.Scope{Pods: true, Claims: true, Updates: true, Subresources: []string{"resize"}}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:    PluginName,
	New:     adapter.Plain(newPlugin),
	Rules:   scope.Rules(),
	Watches: []hostapi.Watch{hostapi.WatchOf(&corev1.LimitRange{})},
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface {
	return &plugin{Base: adapter.Base{Name: PluginName, Scope: scope}}
}

type plugin struct {
	adapter.Base
	adapter.Clients
	policies *adapter.Digest[*policy]
	absence  *adapter.Absence[corev1.LimitRange]
}

var (
	_ admission.MutationInterface   = (*plugin)(nil)
	_ admission.ValidationInterface = (*plugin)(nil)
)

func (p *plugin) ValidateInitialization() error {
	return p.SetUp(func() (err error) {
		informer := p.Informers.Core().V1().LimitRanges().Informer()
		p.Need("limitranges", informer.HasSynced)
		p.absence = adapter.NewAbsence(p.list)
		p.policies, err = adapter.NewDigest(informer, compile)
		return err
	})
}

func (p *plugin) list(ctx context.Context, namespace string) ([]corev1.LimitRange, error) {
	list, err := p.Client.CoreV1().LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Mutate(ctx, a, func(ctx context.Context, r adapter.Request) error {
		if policy := p.policy(ctx, r.GetNamespace()); policy != nil && r.Pod != nil {
			return adapter.Deny(r.Attributes, PluginName, policy.fill(r))
		}
		return nil
	})
}

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Check(ctx, a, func(ctx context.Context, r adapter.Request) (adapter.Violations, error) {
		if policy := p.policy(ctx, r.GetNamespace()); policy != nil {
			return policy.check(r.View), nil
		}
		return nil, nil
	})
}

// policy returns nil if the namespace has no range.
func (p *plugin) policy(ctx context.Context, namespace string) *policy {
	if cached, found := p.policies.Get(namespace); found || namespace == "" {
		return cached
	}
	missed := p.absence.Missed(ctx, namespace)
	if len(missed) == 0 {
		return nil
	}
	ranges := make([]*corev1.LimitRange, len(missed))
	for i := range ranges {
		ranges[i] = &missed[i]
	}
	slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	return compile(ranges)
}
