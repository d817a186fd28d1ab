package hostapi

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// The resources that upstream's admission plugins watch.
var (
	Namespaces               = corev1.SchemeGroupVersion.WithResource("namespaces")
	MutatingWebhooks         = admissionregistrationv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")
	ValidatingWebhooks       = admissionregistrationv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")
	MutatingPolicies         = admissionregistrationv1.SchemeGroupVersion.WithResource("mutatingadmissionpolicies")
	MutatingPolicyBindings   = admissionregistrationv1.SchemeGroupVersion.WithResource("mutatingadmissionpolicybindings")
	ValidatingPolicies       = admissionregistrationv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies")
	ValidatingPolicyBindings = admissionregistrationv1.SchemeGroupVersion.WithResource("validatingadmissionpolicybindings")
)

// Informers puts informers built on a [Resource] into a shared factory. A plugin that later asks the
// factory for the same type gets that informer. It is for use while a server is being configured.
type Informers struct {
	factory informers.SharedInformerFactory
	client  kubernetes.Interface

	byResource map[schema.GroupVersionResource]*watched
	byPlugin   map[string][]*watched
	checks     []healthz.HealthChecker
}

// watched is a Resource with its informer.
type watched struct {
	*Resource
	informer cache.SharedIndexInformer
}

// NewInformers returns Informers that read the host through client.
func NewInformers(factory informers.SharedInformerFactory, client kubernetes.Interface) *Informers {
	return &Informers{
		factory:    factory,
		client:     client,
		byResource: map[schema.GroupVersionResource]*watched{},
		byPlugin:   map[string][]*watched{},
	}
}

// Need records that a plugin reads resources from the factory. If the host lacks them, they share one warning.
func (i *Informers) Need(plugin string, resources ...schema.GroupVersionResource) error {
	warn := &sync.Once{}
	for _, resource := range resources {
		w := i.byResource[resource]
		if w == nil {
			if w = i.newWatched(resource); w == nil {
				return fmt.Errorf("plugin %s watches %s, for which there is no client", plugin, resource)
			}
			w.warn = warn
			i.byResource[resource] = w
			// /readyz withholds reasons, so the name says what is missing.
			i.checks = append(i.checks, healthz.NamedCheck("host-list-watch-"+resource.Resource, func(*http.Request) error { return w.Refusal() }))
		}
		i.byPlugin[plugin] = append(i.byPlugin[plugin], w)
	}
	return nil
}

// Checks returns a readiness check for each resource, which fails while the host forbids it.
func (i *Informers) Checks() []healthz.HealthChecker { return i.checks }

func (i *Informers) newWatched(resource schema.GroupVersionResource) *watched {
	core, registration := i.client.CoreV1(), i.client.AdmissionregistrationV1()
	// Kubernetes serves mutating policies as v1 from 1.36, and validating ones from 1.30.
	beta, alpha := i.client.AdmissionregistrationV1beta1(), i.client.AdmissionregistrationV1alpha1()
	switch resource {
	case Namespaces:
		return register(i, resource, &corev1.Namespace{}, core.Namespaces())
	case corev1.SchemeGroupVersion.WithResource("limitranges"):
		return register(i, resource, &corev1.LimitRange{}, core.LimitRanges(corev1.NamespaceAll))
	case corev1.SchemeGroupVersion.WithResource("resourcequotas"):
		return register(i, resource, &corev1.ResourceQuota{}, core.ResourceQuotas(corev1.NamespaceAll))
	case storagev1.SchemeGroupVersion.WithResource("storageclasses"):
		return register(i, resource, &storagev1.StorageClass{}, i.client.StorageV1().StorageClasses())
	case MutatingWebhooks:
		return register(i, resource, &admissionregistrationv1.MutatingWebhookConfiguration{}, registration.MutatingWebhookConfigurations())
	case ValidatingWebhooks:
		return register(i, resource, &admissionregistrationv1.ValidatingWebhookConfiguration{}, registration.ValidatingWebhookConfigurations())
	case MutatingPolicies:
		return register(i, resource, &admissionregistrationv1.MutatingAdmissionPolicy{}, registration.MutatingAdmissionPolicies(),
			versionOf("v1beta1", beta.MutatingAdmissionPolicies()), versionOf("v1alpha1", alpha.MutatingAdmissionPolicies()))
	case MutatingPolicyBindings:
		return register(i, resource, &admissionregistrationv1.MutatingAdmissionPolicyBinding{}, registration.MutatingAdmissionPolicyBindings(),
			versionOf("v1beta1", beta.MutatingAdmissionPolicyBindings()), versionOf("v1alpha1", alpha.MutatingAdmissionPolicyBindings()))
	case ValidatingPolicies:
		return register(i, resource, &admissionregistrationv1.ValidatingAdmissionPolicy{}, registration.ValidatingAdmissionPolicies(),
			versionOf("v1beta1", beta.ValidatingAdmissionPolicies()))
	case ValidatingPolicyBindings:
		return register(i, resource, &admissionregistrationv1.ValidatingAdmissionPolicyBinding{}, registration.ValidatingAdmissionPolicyBindings(),
			versionOf("v1beta1", beta.ValidatingAdmissionPolicyBindings()))
	}
	return nil
}

func register[T any, L interface {
	*T
	runtime.Object
}](i *Informers, resource schema.GroupVersionResource, object runtime.Object, client Client[L], older ...version) *watched {
	source := NewResource(resource, i.client.Discovery().RESTClient(), client)
	for _, v := range older {
		source.versions = append(source.versions, v.as(object, L(new(T))))
	}
	return &watched{source, i.factory.InformerFor(object, func(_ kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(source, object, resync, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	})}
}
