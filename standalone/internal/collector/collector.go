// Package collector is the garbage collector: it deletes the objects whose owners are gone,
// and removes the finalizers of foreground and orphaning deletion. It sees pending objects.
//
// Watches keep a graph of owners, which says what to look at. Live reads supply the facts, and the functions
// in rules.go decide. Every write names the version that was read, so several replicas may run it at once.
package collector

import (
	"context"
	"sync"
	"time"

	crdinformers "k8s.io/apiextensions-apiserver/pkg/client/informers/externalversions/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/standalone/internal/controller"
)

const (
	workers = 8
	// gatherTime lets one search serve the owners that are deleted together.
	gatherTime = 20 * time.Millisecond
)

// Config is what a collector works with.
type Config struct {
	Loopback *rest.Config
	// Stores has all of the compiled-in resources, and as yet no custom ones. They are in the Record's etcd.
	Stores *Stores
	// Definitions is the informer by which the server serves custom resources.
	Definitions crdinformers.CustomResourceDefinitionInformer
	Record      *Record
}

// Collector collects garbage.
type Collector struct {
	config     Config
	client     metadata.Interface
	discovery  discovery.DiscoveryInterface
	compiledIn []schema.GroupResource
	graph      *graph
	// The keys of dependents are UIDs, and those of owners are namespaces.
	dependents, owners *controller.Controller

	// catalog is set before any other work begins, and spared before dependents are worked on. Then started is closed.
	catalog catalog
	spared  sets.Set[link]
	started chan struct{}
	mention sync.Once

	mu       sync.Mutex
	followed sets.Set[schema.GroupResource]
}

// New returns a collector that is not yet running.
func New(config Config) (*Collector, error) {
	loopback := initialization.OptIn(config.Loopback)
	loopback.UserAgent, loopback.WarningHandler = "vestibule-garbage-collector", rest.NoWarnings{}
	c := &Collector{config: config, compiledIn: config.Stores.resources(), started: make(chan struct{}), followed: sets.New[schema.GroupResource]()}
	var err error
	if c.client, err = metadata.NewForConfig(loopback); err != nil {
		return nil, err
	}
	if c.discovery, err = discovery.NewDiscoveryClientForConfig(loopback); err != nil {
		return nil, err
	}
	c.dependents, c.owners = controller.New("garbage collector", c.collect), controller.New("garbage collector", c.finish)
	c.graph = newGraph(func(uid types.UID) { c.dependents.Queue.Add(string(uid)) }, func(namespace string) { c.owners.Queue.AddAfter(namespace, gatherTime) })
	return c, nil
}

// Run works until ctx ends.
func (c *Collector) Run(ctx context.Context) {
	defer c.dependents.Queue.ShutDown()
	defer c.owners.Queue.ShutDown()
	if !cache.WaitFor(ctx, "", c.config.Definitions.Informer().HasSyncedChecker()) || !persist(ctx, c.discover) || !persist(ctx, c.followAll) {
		return
	}
	go c.owners.Run(ctx, workers)
	if persist(ctx, func(ctx context.Context) (err error) {
		c.spared, err = c.config.Record.load(ctx)
		return err
	}) {
		close(c.started)
		c.dependents.Run(ctx, workers)
	}
}

func (c *Collector) discover(context.Context) error {
	lists, err := c.discovery.ServerPreferredResources()
	c.catalog = catalog{collectable(lists, c.compiledIn), c.config.Definitions.Lister()}
	return err
}

func (c *Collector) followAll(ctx context.Context) error {
	for name := range c.catalog.compiledIn {
		c.follow(ctx, name)
	}
	_, err := c.config.Definitions.Informer().AddEventHandler(controller.OnChange(func(crd metav1.Object) {
		if name := schema.ParseGroupResource(crd.GetName()); c.catalog.find(name) != nil {
			c.follow(ctx, name)
		}
	}))
	return err
}

// persist repeats a step of the start until it succeeds. It returns false if ctx ends first.
func persist(ctx context.Context, step func(context.Context) error) bool {
	return newBackoff().DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := step(ctx)
		if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Garbage collection cannot begin; retrying")
		}
		return err == nil, nil
	}) == nil
}
