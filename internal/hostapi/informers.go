package hostapi

import (
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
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
func (i *Informers) Need(plugin string, watches ...Watch) {
	warn := &sync.Once{}
	for _, need := range watches {
		w := i.byResource[need.Resource]
		if w == nil {
			w = &watched{Resource: need.open(i.client)}
			w.warn = warn
			w.informer = i.factory.InformerFor(need.object, func(_ kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
				return w.NewInformer(need.object, resync)
			})
			i.byResource[need.Resource] = w
			// /readyz withholds reasons, so the name says what is missing.
			i.checks = append(i.checks, healthz.NamedCheck("host-list-watch-"+need.Resource.Resource, func(*http.Request) error { return w.Refusal() }))
		}
		i.byPlugin[plugin] = append(i.byPlugin[plugin], w)
	}
}

// Checks returns a readiness check for each resource, which fails while the host forbids it.
func (i *Informers) Checks() []healthz.HealthChecker { return i.checks }
