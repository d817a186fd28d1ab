package policies

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/internal/hostapi"
)

// parameters knows the kinds that one plugin's policies take their parameters from.
// The plugin maps a kind to a resource, asks for its informer, and starts that.
type parameters struct {
	discovery rest.Interface
	client    dynamic.Interface

	mu        sync.Mutex
	lookups   map[schema.GroupVersionKind]lookup
	informers map[schema.GroupVersionResource]*informer
}

// trouble is why a policy cannot be evaluated.
type trouble struct {
	err error
	// lasting means that waiting is not known to help.
	lasting bool
}

func newParameters(discovery rest.Interface, client dynamic.Interface) *parameters {
	return &parameters{
		discovery: discovery, client: client,
		lookups: map[schema.GroupVersionKind]lookup{}, informers: map[schema.GroupVersionResource]*informer{},
	}
}

// trouble returns nil if the objects of the kind have loaded.
func (p *parameters) trouble(kind schema.GroupVersionKind) *trouble {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.lookups[kind]
	if found.trouble != nil {
		return found.trouble
	}
	if i := p.informerOf(found); i != nil {
		switch refusal := i.source.Refusal(); {
		case refusal != nil:
			return &trouble{err: refusal, lasting: true}
		case i.source.Absent():
			return absent(kind)
		case i.HasSynced():
			return nil
		}
	}
	return &trouble{err: fmt.Errorf("its parameters, of the kind %s in %s, have not loaded", kind.Kind, kind.GroupVersion())}
}

// informerOf returns nil if no policy uses what was found. The caller holds the lock.
func (p *parameters) informerOf(found lookup) *informer {
	if found.mapping == nil {
		return nil
	}
	return p.informers[found.mapping.Resource]
}

// factory gives a plugin informers of its own for parameters. The plugin stops one when no policy uses it.
// A shared factory would hand out that stopped informer again, and fail /readyz for one that cannot sync.
type factory struct {
	informers.SharedInformerFactory
	parameters *parameters
}

func (f factory) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	p := f.parameters
	source := hostapi.NewResource(resource, p.discovery, p.client.Resource(resource))
	i := &informer{SharedIndexInformer: source.NewInformer(&unstructured.Unstructured{}, 0), resource: resource, source: source}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.informers[resource] = i
	return i, nil
}

func (f factory) Start(stop <-chan struct{}) {
	p := f.parameters
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, i := range p.informers {
		if !i.started {
			i.started = true
			go p.run(i, stop)
		}
	}
}

func (p *parameters) run(i *informer, stop <-chan struct{}) {
	i.Run(stop)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.informers[i.resource] == i {
		delete(p.informers, i.resource)
	}
}

type informer struct {
	cache.SharedIndexInformer
	resource schema.GroupVersionResource
	source   *hostapi.Resource
	started  bool
}

func (i *informer) Informer() cache.SharedIndexInformer { return i }

func (i *informer) Lister() cache.GenericLister {
	return cache.NewGenericLister(i.GetIndexer(), i.resource.GroupResource())
}

// HasSynced keeps a policy from deciding by a cache that the host has stopped feeding.
func (i *informer) HasSynced() bool {
	return i.SharedIndexInformer.HasSynced() && i.source.Refusal() == nil && !i.source.Absent()
}
