package engine

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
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

// inform reports each change of the objects that selector picks, until ctx ends. Before is nil for an object
// that has come, and after for one that has gone. The informer keeps what transform, which may be nil, leaves of each.
func (c *client) inform(ctx context.Context, selector string, transform cache.TransformFunc, changed func(before, after *object)) {
	request := func(options metav1.ListOptions) *rest.Request {
		options.LabelSelector = selector
		return c.rest.Get().AbsPath(c.prefix).Resource(c.resource.Resource).
			SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		Logger: new(klog.FromContext(ctx)),
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return list(ctx, request(options))
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.Watch = true
				body, err := request(options).Stream(ctx)
				if err != nil {
					return nil, err
				}
				reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
				return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), events{body, json.NewDecoder(body)}, reporter), nil
			},
		},
		ObjectType: &object{},
		Transform:  transform,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(obj any) { changed(nil, obj.(*object)) },
			UpdateFunc: func(old, obj any) {
				before, after := old.(*object), obj.(*object)
				if before.UID != after.UID { // another object has taken the name
					changed(before, nil)
					before = nil
				}
				changed(before, after)
			},
			DeleteFunc: func(obj any) {
				if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
					obj = tombstone.Obj
				}
				if o, ok := obj.(*object); ok {
					changed(o, nil)
				}
			},
		},
	})
	informer.RunWithContext(ctx)
}

// events decodes a watch. Client-go's decoder would scan each object four more times, which is a tenth of a runner's work.
type events struct {
	body    io.Closer
	decoder *json.Decoder
}

func (e events) Close() { _ = e.body.Close() }

func (e events) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType
		Object map[string]json.RawMessage
	}
	if err := e.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	o := &object{fields: event.Object}
	if event.Type != watch.Error {
		return event.Type, o, o.takeMetadata()
	}
	status := &metav1.Status{}
	return event.Type, status, json.Unmarshal(o.encode(), status)
}

// list waits for a resource that is not served, where the informer would back off for up to a minute.
func list(ctx context.Context, request *rest.Request) (runtime.Object, error) {
	var page struct {
		metav1.List
		Items []object `json:"items"`
	}
	var logOnce sync.Once
	err := wait.PollUntilContextCancel(ctx, absentPoll, true, func(ctx context.Context) (bool, error) {
		err := request.Do(ctx).Into(&page)
		if apierrors.IsNotFound(err) {
			logOnce.Do(func() { klog.FromContext(ctx).Info("Waiting for the server to serve the resource") })
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return nil, err
	}
	objects := &metainternalversion.List{ListMeta: page.ListMeta}
	for _, item := range page.Items {
		if item.fields["kind"] == nil { // only custom resources have it in a list
			item.fields["apiVersion"] = json.RawMessage(strconv.Quote(page.APIVersion))
			item.fields["kind"] = json.RawMessage(strconv.Quote(strings.TrimSuffix(page.Kind, "List")))
		}
		objects.Items = append(objects.Items, &item)
	}
	return objects, nil
}
