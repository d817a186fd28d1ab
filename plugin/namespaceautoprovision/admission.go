// Package namespaceautoprovision is the NamespaceAutoProvision admission plugin. When an object is
// created in a namespace that does not exist, it creates the namespace with the server's own client.
package namespaceautoprovision

import (
	"context"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
	"github.com/vestibule/vestibule/plugin/internal/namespaces"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "NamespaceAutoProvision"

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:        PluginName,
	New:         adapter.Plain(newPlugin),
	Place:       descriptor.First,
	Watches:     []hostapi.Watch{hostapi.Namespaces},
	Permissions: []rbacv1.PolicyRule{descriptor.Allow("", "namespaces", "get", "create")},
	Rules:       descriptor.Rules{Fixed: admit.Resource{Group: "*", Version: "*", Names: []string{"*"}, Scope: registrationv1.NamespacedScope}},
	Narrow:      namespaces.Narrow,
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface {
	return &plugin{Handler: admission.NewHandler(admission.Create), Finder: namespaces.Finder{Plugin: PluginName}}
}

type plugin struct {
	*admission.Handler
	namespaces.Finder
}

var _ admission.MutationInterface = (*plugin)(nil)

// Admit creates the request's namespace if it is missing. It leaves the object alone.
func (p *plugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	// A subresource's parent must exist already, so a namespace would be made for nothing.
	if a.IsDryRun() || a.GetSubresource() != "" {
		return nil
	}
	if missing, err := p.Missing(ctx, a); !missing {
		return err
	}
	_, err := p.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.GetNamespace()}}, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	reason := fmt.Errorf("cannot create namespace %q: %w", a.GetNamespace(), err)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return adapter.Forbid(a, PluginName, reason)
	}
	return adapter.Unavailable(PluginName, reason)
}
