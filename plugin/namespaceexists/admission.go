// Package namespaceexists is the NamespaceExists admission plugin. It refuses a create, an update or
// a delete in a namespace that does not exist. A terminating namespace exists.
package namespaceexists

import (
	"context"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
	"github.com/vestibule/vestibule/plugin/internal/namespaces"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "NamespaceExists"

// Descriptor is the plugin's entry in the library's catalog.
var Descriptor = descriptor.Descriptor{
	Name:        PluginName,
	New:         adapter.Plain(newPlugin),
	Watches:     []hostapi.Watch{hostapi.Namespaces},
	Permissions: []rbacv1.PolicyRule{descriptor.Allow("", "namespaces", "get")},
	Rules:       descriptor.Rules{Fixed: admit.Resource{Group: "*", Version: "*", Names: []string{"*/*"}, Scope: registrationv1.NamespacedScope}},
	Narrow:      namespaces.Narrow,
}

// Register adds the plugin to a registry.
func Register(plugins *admission.Plugins) { Descriptor.Register(plugins, nil) }

func newPlugin() admission.Interface {
	return &plugin{Handler: admission.NewHandler(admission.Create, admission.Update, admission.Delete), Finder: namespaces.Finder{Plugin: PluginName}}
}

type plugin struct {
	*admission.Handler
	namespaces.Finder
}

var _ admission.ValidationInterface = (*plugin)(nil)

// Validate answers 404, for the namespace, if it is missing.
func (p *plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	missing, err := p.Missing(ctx, a)
	if missing {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), a.GetNamespace())
	}
	return err
}
