// Package namespaces tells a plugin whether a request's namespace exists.
package namespaces

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// Finder is embedded by a plugin, and takes its client and informer from the generic initializer.
type Finder struct {
	// Plugin is the plugin's name.
	Plugin string
	Client corev1client.NamespaceInterface

	lister corev1listers.NamespaceLister
	caches adapter.Caches
}

var (
	_ initializer.WantsExternalKubeClientSet       = (*Finder)(nil)
	_ initializer.WantsExternalKubeInformerFactory = (*Finder)(nil)
)

// SetExternalKubeClientSet implements initializer.WantsExternalKubeClientSet.
func (f *Finder) SetExternalKubeClientSet(client kubernetes.Interface) {
	f.Client = client.CoreV1().Namespaces()
}

// SetExternalKubeInformerFactory implements initializer.WantsExternalKubeInformerFactory.
func (f *Finder) SetExternalKubeInformerFactory(factory informers.SharedInformerFactory) {
	namespaces := factory.Core().V1().Namespaces()
	f.lister = namespaces.Lister()
	f.caches.Need("namespaces", namespaces.Informer().HasSynced)
}

// ValidateInitialization implements admission.InitializationValidator.
func (f *Finder) ValidateInitialization() error {
	if f.Client == nil || f.lister == nil {
		return errors.New(f.Plugin + " needs a client and an informer factory")
	}
	return nil
}

// Missing reports whether the request is inside a namespace that does not exist. It trusts the
// cache only when that has the namespace. A pending namespace exists.
func (f *Finder) Missing(ctx context.Context, a admission.Attributes) (bool, error) {
	name := a.GetNamespace()
	if name == "" || a.GetResource().GroupResource() == corev1.Resource("namespaces") {
		return false, nil
	}
	if err := f.caches.Wait(ctx, f.Plugin); err != nil {
		return false, err
	}
	if _, err := f.lister.Get(name); err == nil {
		return false, nil
	}
	_, err := f.Client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case err == nil, apierrors.ReasonForError(err) == initialization.ReasonUninitialized:
		return false, nil
	case apierrors.IsNotFound(err):
		return true, nil
	}
	return false, adapter.Unavailable(f.Plugin, fmt.Errorf("reading namespace %q: %w", name, err))
}
