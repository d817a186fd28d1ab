// Package hidden does for the pending objects of Kubernetes' own types what the controller manager cannot,
// since it does not see them: it counts them toward quotas, and collects those whose owners have gone.
package hidden

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	serverstorage "k8s.io/apiserver/pkg/server/storage"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/quota/v1/install"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/kube"
)

// Objects knows the pending objects. Every replica has its own, and all may act at once.
type Objects struct {
	// The clients see pending objects.
	client     kubernetes.Interface
	metadata   metadata.Interface
	mapper     meta.ResettableRESTMapper
	quotas     corelisters.ResourceQuotaLister
	evaluators quota.Registry

	// recounts yields where a pending object has gone, and dependents the objects whose owners are to be looked for.
	recounts   workqueue.TypedRateLimitingInterface[place]
	dependents workqueue.TypedRateLimitingInterface[types.UID]

	mu      sync.Mutex
	byUID   map[types.UID]object
	byPlace map[string]map[place]int // by namespace
	byOwner map[types.UID][]types.UID
}

// A place is one resource in one namespace.
type place struct {
	resource  schema.GroupVersionResource
	namespace string
}

type object struct {
	place
	name   string
	owners []metav1.OwnerReference
}

var _ interface {
	admission.MutationInterface
	admission.ValidationInterface
} = &Objects{}

// New returns objects that are yet to be observed.
func New(loopback *rest.Config, factory informers.SharedInformerFactory, served serverstorage.APIResourceConfigSource) (*Objects, error) {
	config := initialization.OptIn(loopback)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	configuration, err := install.NewQuotaConfigurationForAdmission(factory, served)
	if err != nil {
		return nil, err
	}
	return &Objects{
		client: client, metadata: metadataClient, mapper: restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		quotas: factory.Core().V1().ResourceQuotas().Lister(), evaluators: generic.NewRegistry(configuration.Evaluators()),
		recounts: newQueue[place](), dependents: newQueue[types.UID](),
		byUID: map[types.UID]object{}, byPlace: map[string]map[place]int{}, byOwner: map[types.UID][]types.UID{},
	}, nil
}

func newQueue[T comparable]() workqueue.TypedRateLimitingInterface[T] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[T](50*time.Millisecond, time.Minute))
}

// Observe takes in a pending object, or its end if obj is nil. The controller manager has custom resources by their metadata, and sees them all.
func (h *Objects) Observe(resource schema.GroupResource, uid types.UID, obj metav1.Object, revealed bool) {
	if !scheme.Scheme.IsGroupRegistered(resource.Group) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	old, known := h.byUID[uid]
	if known {
		h.forget(uid, old)
	}
	if obj == nil {
		if known && !revealed && old.namespace != "" {
			h.recounts.AddAfter(old.place, recountDelay)
		}
		return
	}
	state, _ := initialization.Read(obj)
	if state == nil {
		return
	}
	o := object{place{resource.WithVersion(state.Version), obj.GetNamespace()}, obj.GetName(), obj.GetOwnerReferences()}
	if h.byUID[uid] = o; h.byPlace[o.namespace] == nil {
		h.byPlace[o.namespace] = map[place]int{}
	}
	h.byPlace[o.namespace][o.place]++
	for _, owner := range o.owners {
		h.byOwner[owner.UID] = append(h.byOwner[owner.UID], uid)
		h.dependents.AddAfter(uid, ownerInterval)
	}
}

func (h *Objects) forget(uid types.UID, o object) {
	delete(h.byUID, uid)
	places := h.byPlace[o.namespace]
	if places[o.place]--; places[o.place] == 0 {
		delete(places, o.place)
	}
	if len(places) == 0 {
		delete(h.byPlace, o.namespace)
	}
	for _, owner := range o.owners {
		if h.byOwner[owner.UID] = slices.DeleteFunc(h.byOwner[owner.UID], func(other types.UID) bool { return other == uid }); len(h.byOwner[owner.UID]) == 0 {
			delete(h.byOwner, owner.UID)
		}
	}
}

func (h *Objects) get(uid types.UID) (object, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	o, ok := h.byUID[uid]
	return o, ok
}

func (h *Objects) placesIn(namespace string) []place {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.byPlace[namespace]))
}

func (h *Objects) ownedBy(uid types.UID) []types.UID {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.byOwner[uid])
}

// Run works until ctx ends.
func (h *Objects) Run(ctx context.Context) {
	go work(ctx, h.recounts, h.recount)
	work(ctx, h.dependents, h.collect)
}

func work[T comparable](ctx context.Context, queue workqueue.TypedRateLimitingInterface[T], do func(context.Context, T) error) {
	context.AfterFunc(ctx, queue.ShutDown)
	for item, stop := queue.Get(); !stop; item, stop = queue.Get() {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		if err := do(limited, item); err != nil {
			klog.FromContext(ctx).V(2).Info("Cannot look after a pending object yet", "item", item, "reason", plaintext.Line(err.Error()))
			queue.AddRateLimited(item)
		} else {
			queue.Forget(item)
		}
		cancel()
		queue.Done(item)
	}
}

// Handles reports that every operation may concern a pending object.
func (*Objects) Handles(admission.Operation) bool { return true }

// Validate keeps a controller from making anything for a pending pod, and lets pending objects follow their owner's deletion.
func (h *Objects) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	obj, _ := meta.Accessor(a.GetObject())
	old, _ := meta.Accessor(a.GetOldObject())
	switch operation := a.GetOperation(); {
	case operation == admission.Create && obj != nil && kube.IsController(a.GetUserInfo()):
		for _, owner := range obj.GetOwnerReferences() {
			if _, pending := h.get(owner.UID); pending && owner.Kind == "Pod" {
				return admission.NewForbidden(a, fmt.Errorf("its owner, pod %q, is not initialized yet", owner.Name))
			}
		}
	case old == nil || a.IsDryRun():
	case operation == admission.Delete:
		for _, uid := range h.ownedBy(old.GetUID()) {
			h.dependents.AddAfter(uid, time.Second) // By then the owner has gone, or is going.
		}
	case operation == admission.Update && obj != nil && isOrphaning(old) && !slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents):
		return h.orphan(ctx, old.GetUID())
	}
	return nil
}
