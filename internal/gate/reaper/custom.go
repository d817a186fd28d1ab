package reaper

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/vestibule/vestibule/internal/gate/tracker"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// OpenCustomResources keeps the storage of every custom resource open until ctx ends. The server builds that
// storage at the first request, so after a restart, or a change of the definition, no deadline would be enforced.
// It does nothing in a server without CustomResourceDefinitions.
func (r *Reaper) OpenCustomResources(ctx context.Context, loopback *rest.Config) error {
	if r.tracker.Backend(definitions.GroupResource()) == nil {
		return nil
	}
	client, err := dynamic.NewForConfig(loopback)
	if err != nil {
		return err
	}
	// A definition's name is its resource's, as plural.group.
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	enqueue := func(object any) {
		if definition, ok := object.(metav1.Object); ok {
			queue.Add(definition.GetName())
		}
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, definitions, metav1.NamespaceAll, 0, nil, nil).Informer()
	if err := informer.SetTransform(keepServedVersion); err != nil {
		return err
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }}); err != nil {
		return err
	}
	r.tracker.OnClose(func(resource schema.GroupResource) { queue.Add(resource.String()) })

	go informer.RunWithContext(ctx)
	go func() {
		lanes := newLanes()
		for name, stop := queue.Get(); !stop; name, stop = queue.Get() {
			// The request may stall in a conversion webhook.
			lanes.add(ctx, tracker.Tenant{Resource: schema.ParseGroupResource(name)}, func() {
				defer queue.Done(name)
				if object, _, _ := informer.GetStore().GetByKey(name); r.open(ctx, object) {
					queue.Forget(name)
				} else {
					queue.AddRateLimited(name)
				}
			})
		}
	}()
	return nil
}

// servedDefinition is all that is kept of a definition. Its version is empty if none is served.
type servedDefinition struct {
	metav1.ObjectMeta
	version string
}

func keepServedVersion(object any) (any, error) {
	definition, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	kept := &servedDefinition{ObjectMeta: metav1.ObjectMeta{Name: definition.GetName(), ResourceVersion: definition.GetResourceVersion()}}
	field, _, _ := unstructured.NestedFieldNoCopy(definition.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, item := range versions {
		if version, _ := item.(map[string]any); version["served"] == true {
			kept.version, _ = version["name"].(string)
		}
	}
	return kept, nil
}

// open reports whether nothing more is to be done for the definition.
func (r *Reaper) open(ctx context.Context, object any) bool {
	definition, ok := object.(*servedDefinition)
	if !ok || definition.version == "" {
		return true
	}
	resource := schema.ParseGroupResource(definition.Name)
	if r.tracker.Backend(resource) == nil {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		// Any request builds the storage, whatever its answer.
		_, _ = r.client.Resource(resource.WithVersion(definition.version)).List(ctx, metav1.ListOptions{Limit: 1})
	}
	return r.tracker.Backend(resource) != nil
}
