package hostapi

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// A Watch is one of Kubernetes' own resources, which a plugin takes from the shared informer factory.
type Watch struct {
	Resource schema.GroupVersionResource

	object, list runtime.Object
	older        []string
}

// Namespaces is what most plugins watch.
var Namespaces = WatchOf(&corev1.Namespace{})

// WatchOf returns the Watch of a type of k8s.io/api, and panics for any other. A host that lacks
// the type's version is read in the first older one that it serves, which must have the same fields.
func WatchOf(object runtime.Object, older ...string) Watch {
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	utilruntime.Must(err)
	list, err := scheme.Scheme.New(kinds[0].GroupVersion().WithKind(kinds[0].Kind + "List"))
	utilruntime.Must(err)
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return Watch{Resource: resource, object: object, list: list, older: older}
}

func (w Watch) open(host kubernetes.Interface) *Resource {
	// Given a whole path, any group's client reads every type of k8s.io/api.
	client := host.CoreV1().RESTClient()
	versions := []version{read(client, w.Resource)}
	for _, name := range w.older {
		versions = append(versions, read(client, w.Resource.GroupResource().WithVersion(name)).as(w.object, w.list))
	}
	return newResource(w.Resource, host.Discovery().RESTClient(), w.list, versions...)
}

// A version is one way to read a resource.
type version struct {
	name  string
	list  cache.ListWithContextFunc
	watch cache.WatchFuncWithContext
}

func read(client rest.Interface, resource schema.GroupVersionResource) version {
	get := func(options metav1.ListOptions) *rest.Request {
		return client.Get().UseProtobufAsDefault().AbsPath(pathOf(resource.GroupVersion()), resource.Resource).VersionedParams(&options, scheme.ParameterCodec)
	}
	return version{
		name: resource.Version,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return get(options).Do(ctx).Get()
		},
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			return get(options).Watch(ctx)
		},
	}
}

// as returns a version whose objects have the types of another, with the same fields.
func (v version) as(object, list runtime.Object) version {
	return version{
		name: v.name,
		list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			got, err := v.list(ctx, options)
			if err != nil {
				return nil, err
			}
			return retype(got, list)
		},
		watch: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := v.watch(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(watcher, func(event watch.Event) (watch.Event, bool) {
				if event.Type == watch.Error {
					return event, true
				}
				retyped, err := retype(event.Object, object)
				if err != nil {
					return watch.Event{Type: watch.Error, Object: &apierrors.NewInternalError(err).ErrStatus}, true
				}
				return watch.Event{Type: event.Type, Object: retyped}, true
			}), nil
		},
	}
}

func retype(from, empty runtime.Object) (runtime.Object, error) {
	data, err := json.Marshal(from)
	if err != nil {
		return nil, err
	}
	to := empty.DeepCopyObject()
	return to, json.Unmarshal(data, to)
}
