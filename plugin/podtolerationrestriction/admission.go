// Package podtolerationrestriction gives pods their namespace's default tolerations, and refuses
// tolerations that its whitelist does not cover.
package podtolerationrestriction

import (
	"context"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/lru"

	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// PluginName is the name that enables the plugin.
const PluginName = "PodTolerationRestriction"

const (
	defaultsKey  = "scheduler.alpha.kubernetes.io/defaultTolerations"
	whitelistKey = "scheduler.alpha.kubernetes.io/tolerationsWhitelist"

	// maxTolerations bounds the merge, which compares every pair.
	maxTolerations = 1000
)

var scope = adapter.Scope{Pods: true, Updates: true}

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:        PluginName,
	New:         newPlugin,
	Rules:       scope.Rules(),
	Watches:     []hostapi.Watch{hostapi.Namespaces},
	Permissions: []rbacv1.PolicyRule{descriptor.Allow("", "namespaces", "get")},
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin(section io.Reader) (admission.Interface, error) {
	config, err := readConfig(section)
	if err != nil {
		return nil, err
	}
	return &plugin{Base: adapter.Base{Name: PluginName, Scope: scope}, config: config, parsed: lru.New(1024)}, nil
}

type plugin struct {
	adapter.Base
	adapter.Clients
	config     config
	namespaces corev1listers.NamespaceLister
	// parsed maps an annotation's text to its tolerations.
	parsed *lru.Cache
}

var (
	_ admission.MutationInterface   = (*plugin)(nil)
	_ admission.ValidationInterface = (*plugin)(nil)
)

func (p *plugin) ValidateInitialization() error {
	return p.SetUp(func() error {
		informer := p.Informers.Core().V1().Namespaces()
		p.Need("namespaces", informer.Informer().HasSynced)
		p.namespaces = informer.Lister()
		return nil
	})
}

func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetOperation() != admission.Create {
		return nil
	}
	return p.Mutate(ctx, a, func(ctx context.Context, r adapter.Request) error {
		defaults, err := p.setting(ctx, r.Attributes, defaultsKey, p.config.Default)
		if err != nil {
			return err
		}
		var violations adapter.Violations
		if n := len(r.Pod.Tolerations); n > maxTolerations {
			violations.Add(r.PodPath.Child("tolerations"), "must have at most %d entries, but has %d", maxTolerations, n)
		} else if p.config.RejectConflicts {
			for i, t := range r.Pod.Tolerations {
				if other, found := conflict(t, defaults); found {
					violations.Add(r.PodPath.Child("tolerations").Index(i), "%s conflicts with the default %s of namespace %q",
						describe(t), describe(other), r.GetNamespace())
				}
			}
		}
		if len(violations) > 0 {
			return adapter.Deny(r.Attributes, PluginName, violations)
		}
		addDefaults(r.View, defaults)
		return nil
	})
}

func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	return p.Check(ctx, a, func(ctx context.Context, r adapter.Request) (violations adapter.Violations, _ error) {
		// Without this, a malformed whitelist would block updates that leave tolerations alone.
		if len(r.Pod.Tolerations) == 0 || r.Old.Pod != nil && slices.EqualFunc(r.Pod.Tolerations, r.Old.Pod.Tolerations, equal) && r.Pod != r.Old.Pod {
			return nil, nil
		}
		whitelist, err := p.setting(ctx, r.Attributes, whitelistKey, p.config.Whitelist)
		if len(whitelist) == 0 {
			return nil, err
		}
		for i, t := range r.Pod.Tolerations {
			if !coveredBy(whitelist, t) {
				violations.Add(r.PodPath.Child("tolerations").Index(i), "%s is not covered by the whitelist for namespace %q", describe(t), r.GetNamespace())
			}
		}
		return violations, nil
	})
}

// setting returns the tolerations in an annotation of the request's namespace, or else the configured ones.
func (p *plugin) setting(ctx context.Context, a admission.Attributes, key string, configured []corev1.Toleration) ([]corev1.Toleration, error) {
	name := a.GetNamespace()
	if name == "" {
		return configured, nil
	}
	namespace, err := p.namespaces.Get(name)
	if err != nil {
		// It may be newer than the cache.
		if namespace, err = p.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil, err
		} else if err != nil {
			return nil, adapter.Unavailable(PluginName, err)
		}
	}
	text, found := namespace.Annotations[key]
	if !found {
		return configured, nil
	}
	if cached, found := p.parsed.Get(text); found {
		return cached.([]corev1.Toleration), nil
	}
	tolerations, err := parse(text)
	if err != nil {
		return nil, adapter.Forbid(a, PluginName, fmt.Errorf("annotation %s of namespace %q is malformed: %w", key, name, err))
	}
	p.parsed.Add(text, tolerations)
	return tolerations, nil
}
