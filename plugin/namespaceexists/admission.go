// Package namespaceexists is the NamespaceExists admission plugin. It refuses a create, an update or
// a delete in a namespace that does not exist. A terminating namespace exists.
package namespaceexists

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/plugin/internal/adapter"
	"github.com/vestibule/vestibule/plugin/internal/namespaces"
)

// PluginName is the plugin's name in flags and configuration.
const PluginName = "NamespaceExists"

// Register registers the plugin. It has no configuration.
func Register(plugins *admission.Plugins) {
	adapter.RegisterPlain(plugins, PluginName, func() admission.Interface {
		return &plugin{
			Handler: admission.NewHandler(admission.Create, admission.Update, admission.Delete),
			Finder:  namespaces.Finder{Plugin: PluginName},
		}
	})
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
