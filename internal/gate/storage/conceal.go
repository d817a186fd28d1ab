package storage

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// conceal takes a staged change off an object that is the caller's own at its top level. What is below may be the watch cache's.
// It does the same with the withheld annotations.
func conceal(object runtime.Object, withheld ...string) {
	obj, err := meta.Accessor(object)
	if err != nil || !hasAny(obj, withheld) {
		return
	}
	if custom, ok := object.(*unstructured.Unstructured); ok {
		fields, _ := custom.Object["metadata"].(map[string]any)
		custom.Object = maps.Clone(custom.Object)
		custom.Object["metadata"] = maps.Clone(fields)
	}
	if rules.Conceals(obj) {
		metadata.DeleteAnnotation(obj, initialization.Annotation)
	}
	for _, key := range withheld {
		metadata.DeleteAnnotation(obj, key)
	}
}

func hasAny(obj metav1.Object, withheld []string) bool {
	return rules.Conceals(obj) || slices.ContainsFunc(withheld, func(key string) bool {
		_, has := metadata.Annotation(obj, key)
		return has
	})
}

// concealed returns the object, or a copy without its staged change.
func concealed(object runtime.Object, withheld ...string) runtime.Object {
	if obj, err := meta.Accessor(object); err != nil || !hasAny(obj, withheld) {
		return object
	}
	if cached, ok := object.(runtime.CacheableObject); ok {
		object = cached.GetObject()
	} else {
		object = object.DeepCopyObject()
	}
	conceal(object, withheld...)
	return object
}

func concealAll(list runtime.Object, withheld []string) error {
	return meta.EachListItem(list, func(object runtime.Object) error {
		conceal(object, withheld...)
		return nil
	})
}

// concealingWatch is watch.Filter, but ends when it is stopped even if nobody takes its last event.
type concealingWatch struct {
	source  watch.Interface
	events  chan watch.Event
	stopped <-chan struct{}
	stop    context.CancelFunc
}

func concealEvents(ctx context.Context, source watch.Interface, withheld []string) watch.Interface {
	ctx, stop := context.WithCancel(ctx)
	// The buffer lets the handler send a burst of events with one flush.
	w := &concealingWatch{source: source, events: make(chan watch.Event, 16), stopped: ctx.Done(), stop: stop}
	go w.run(withheld)
	return w
}

func (w *concealingWatch) run(withheld []string) {
	defer close(w.events)
	for event := range w.source.ResultChan() {
		event.Object = concealed(event.Object, withheld...)
		select {
		case w.events <- event:
		case <-w.stopped:
			return
		}
	}
}

func (w *concealingWatch) ResultChan() <-chan watch.Event { return w.events }

func (w *concealingWatch) Stop() {
	w.stop()
	w.source.Stop()
}
