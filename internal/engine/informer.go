package engine

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// absentPoll is how often a resource that is not served yet is asked for.
const absentPoll = time.Second

// inform runs an informer until ctx ends. An object that is replaced by another of its name is gone too.
// The informer keeps what transform, which may be nil, leaves of each object.
func (c *client) inform(ctx context.Context, selector string, transform cache.TransformFunc, seen, gone func(*object)) {
	logger := klog.FromContext(ctx)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger: &logger,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return c.list(ctx, selector, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return c.watch(ctx, selector, options)
			},
		},
		ObjectType: &object{},
		Transform:  transform,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { seen(obj.(*object)) },
			UpdateFunc: func(old, obj any) {
				if old.(*object).UID != obj.(*object).UID {
					gone(old.(*object))
				}
				seen(obj.(*object))
			},
			DeleteFunc: func(obj any) {
				if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
					obj = tombstone.Obj
				}
				if o, ok := obj.(*object); ok {
					gone(o)
				}
			},
		},
	})
	informer.RunWithContext(ctx)
}

func (c *client) collection(selector string, options metav1.ListOptions) *rest.Request {
	options.LabelSelector = selector
	return c.rest.Get().AbsPath(c.prefix).Resource(c.resource.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// list waits for a resource that is not served, where the informer would back off for up to a minute.
func (c *client) list(ctx context.Context, selector string, options metav1.ListOptions) (runtime.Object, error) {
	var raw []byte
	var logOnce sync.Once
	err := wait.PollUntilContextCancel(ctx, absentPoll, true, func(ctx context.Context) (bool, error) {
		result := c.collection(selector, options).Do(ctx)
		if apierrors.IsNotFound(result.Error()) {
			logOnce.Do(func() { klog.FromContext(ctx).Info("Waiting for the server to serve the resource") })
			return false, nil
		}
		raw, _ = result.Raw()
		return true, result.Error()
	})
	if err != nil {
		return nil, err
	}
	return parseList(raw)
}

func parseList(raw []byte) (runtime.Object, error) {
	var page struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []fields        `json:"items"`
	}
	if err := json.Unmarshal(raw, &page); err != nil {
		return nil, err
	}
	list := &metainternalversion.List{ListMeta: page.Metadata}
	for _, item := range page.Items {
		if item != nil && item["kind"] == nil { // only custom resources have it in a list
			item["apiVersion"], item["kind"] = quote(page.APIVersion), quote(strings.TrimSuffix(page.Kind, "List"))
		}
		o, err := parse(item.encode())
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, o)
	}
	return list, nil
}

func (c *client) watch(ctx context.Context, selector string, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	body, err := c.collection(selector, options).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), &events{body, json.NewDecoder(body)}, reporter), nil
}

// events decodes a watch into objects.
type events struct {
	body    io.Closer
	decoder *json.Decoder
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := e.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	o, err := parse(event.Object)
	return event.Type, o, err
}

func (e *events) Close() { _ = e.body.Close() }
