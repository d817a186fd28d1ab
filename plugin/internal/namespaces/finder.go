// Package namespaces tells a plugin whether a request's namespace exists.
package namespaces

import (
	"context"
	"fmt"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/catalog/descriptor"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// Finder is embedded by a plugin that looks for namespaces.
type Finder struct {
	adapter.Clients
	// Plugin is the plugin's name.
	Plugin string

	lister corev1listers.NamespaceLister
	cache  adapter.Cache
}

// ValidateInitialization implements admission.InitializationValidator.
func (f *Finder) ValidateInitialization() error {
	return f.SetUp(func() error {
		namespaces := f.Informers.Core().V1().Namespaces()
		f.lister = namespaces.Lister()
		f.cache.Need("namespaces", namespaces.Informer().HasSynced)
		return nil
	})
}

// Missing reports whether the request is inside a namespace that does not exist. It trusts the
// cache only when that has the namespace. A pending namespace exists.
func (f *Finder) Missing(ctx context.Context, a admission.Attributes) (bool, error) {
	name := a.GetNamespace()
	if name == "" || a.GetResource().GroupResource() == corev1.Resource("namespaces") {
		return false, nil
	}
	if err := f.cache.Wait(ctx, f.Plugin); err != nil {
		return false, err
	}
	if _, err := f.lister.Get(name); err == nil {
		return false, nil
	}
	_, err := f.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil, apierrors.ReasonForError(err) == initialization.ReasonUninitialized:
		return false, nil
	case apierrors.IsNotFound(err):
		return true, nil
	}
	return false, adapter.Unavailable(f.Plugin, fmt.Errorf("reading namespace %q: %w", name, err))
}

// Narrow has no namespace selector, which would make the cluster refuse a request in a missing namespace, and never send it.
func Narrow(exempt []string) descriptor.Filter {
	return descriptor.Filter{Conditions: []registrationv1.MatchCondition{
		admit.NotByControlPlane(),
		// A controller in any namespace stops when it cannot renew its lease.
		{Name: "not-a-lease-renewal", Expression: `!(` + descriptor.IsLease + ` && request.operation == "UPDATE")`},
		{Name: "not-in-an-exempt-namespace", Expression: `!(request.namespace in ` + descriptor.List(exempt) + `)`},
	}}
}
