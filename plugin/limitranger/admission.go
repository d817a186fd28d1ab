// Package limitranger applies a namespace's LimitRanges: it fills in default requests and limits,
// and refuses containers, pods and claims that are out of bounds.
package limitranger

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "LimitRanger"

const (
	lookupTimeout = 2 * time.Second
	// lookupInterval is how long the cache is trusted to be right that a namespace has no range.
	lookupInterval = 30 * time.Second
)

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) {
	plugins.Register(PluginName, func(io.Reader) (admission.Interface, error) {
		scope := adapter.Scope{Pods: true, Claims: true, Updates: true, Subresources: []string{"resize"}}
		return &plugin{Base: adapter.Base{Name: PluginName, Scope: scope}, empty: cache.NewLRUExpireCache(10000)}, nil
	})
}

type plugin struct {
	adapter.Base
	client   kubernetes.Interface
	policies *adapter.Digest[*policy]
	initErr  error

	// empty holds the namespaces in which a recent lookup found no range.
	empty   *cache.LRUExpireCache
	lookups singleflight.Group
}

var (
	_ admission.MutationInterface                  = (*plugin)(nil)
	_ admission.ValidationInterface                = (*plugin)(nil)
	_ initializer.WantsExternalKubeInformerFactory = (*plugin)(nil)
	_ initializer.WantsExternalKubeClientSet       = (*plugin)(nil)
)

func (p *plugin) SetExternalKubeClientSet(client kubernetes.Interface) { p.client = client }

func (p *plugin) SetExternalKubeInformerFactory(factory informers.SharedInformerFactory) {
	informer := factory.Core().V1().LimitRanges().Informer()
	p.Need("limitranges", informer.HasSynced)
	p.policies, p.initErr = adapter.NewDigest(informer, compile)
}

func (p *plugin) ValidateInitialization() error {
	if p.client == nil || p.policies == nil {
		return errors.New("missing client or informer factory")
	}
	return p.initErr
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

// policy returns nil if the namespace has no range. One apply often makes a namespace, its range
// and a pod faster than the cache hears of them, so the cache's first "none" is checked.
func (p *plugin) policy(ctx context.Context, namespace string) *policy {
	if cached, found := p.policies.Get(namespace); found || namespace == "" {
		return cached
	}
	if _, checked := p.empty.Get(namespace); checked {
		return nil
	}
	live, _, _ := p.lookups.Do(namespace, func() (any, error) { return p.lookUp(ctx, namespace), nil })
	return live.(*policy)
}

func (p *plugin) lookUp(ctx context.Context, namespace string) *policy {
	// Other requests share the result, so it must not depend on this one's client staying.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lookupTimeout)
	defer cancel()
	list, err := p.client.CoreV1().LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot list limit ranges; relying on the synced cache", "namespace", namespace)
	}
	if err != nil || len(list.Items) == 0 {
		p.empty.Add(namespace, nil, lookupInterval)
		return nil
	}
	ranges := make([]*corev1.LimitRange, len(list.Items))
	for i := range ranges {
		ranges[i] = &list.Items[i]
	}
	slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return strings.Compare(a.Name, b.Name) })
	return compile(ranges)
}
