package hostapi

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// A version is one way to read a resource.
type version struct {
	name  string
	list  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func versionOf[L runtime.Object](name string, client Client[L]) version {
	return version{name, func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}, client.Watch}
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
