package filter

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/ticket"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

var notPending = func() labels.Requirement {
	requirement, err := labels.NewRequirement(initialization.Label, selection.DoesNotExist, nil)
	utilruntime.Must(err)
	return *requirement
}()

func (f *filtered) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	return f.Interface.GetList(ctx, key, f.hide(ctx, options), list)
}

func (f *filtered) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	return f.Interface.Watch(ctx, key, f.hide(ctx, options))
}

// hide narrows the predicate, so that paging works and a watcher gets the reveal as an ADDED.
// A list that serves a deletion is left alone: that is one of a collection, or has no request at all.
func (f *filtered) hide(ctx context.Context, options storage.ListOptions) storage.ListOptions {
	info, ok := request.RequestInfoFrom(ctx)
	if !ok || info.Verb == "deletecollection" || info.Verb == "delete" || f.optedIn(ctx) {
		return options
	}
	selector := options.Predicate.Label
	if selector == nil {
		selector = labels.Everything()
	}
	if !requiresLabel(selector) {
		options.Predicate.Label = selector.Add(notPending)
	}
	return options
}

func requiresLabel(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == initialization.Label &&
			slices.Contains([]selection.Operator{selection.Exists, selection.Equals, selection.DoubleEquals, selection.In}, r.Operator())
	})
}

func (f *filtered) optedIn(ctx context.Context) bool {
	if t := ticket.From(ctx); t != nil && t.OptedIn {
		return true
	}
	return f.isObserver(ctx)
}

func (f *filtered) Get(ctx context.Context, key string, options storage.GetOptions, into runtime.Object) error {
	if t := ticket.From(ctx); t != nil && t.Answer != nil && t.Answer.Backend.Resource == f.backend.Resource {
		err := f.copyRevealed(t.Answer, into)
		if err == nil {
			t.Read = into
		}
		return err
	}
	if err := f.Interface.Get(ctx, key, options, into); err != nil {
		return err
	}
	obj, err := meta.Accessor(into)
	if err != nil || !initialization.IsPending(obj) {
		return err
	}
	info, ok := request.RequestInfoFrom(ctx)
	switch {
	case !ok:
		return nil
	case info.Verb == "get" && !f.optedIn(ctx):
		state, _ := initialization.Read(obj) // An unreadable state only makes the message shorter.
		return reply.About(f.backend.Resource, obj, state).Uninitialized(f.gate.GetStatus)
	case info.Subresource != "" && (info.Verb == "update" || info.Verb == "patch") && !f.isObserver(ctx):
		// This is all that storage sees of a dry run, and admission may see only a Scale.
		return f.checkWriter(ctx, info, obj)
	}
	return nil
}

func (f *filtered) isObserver(ctx context.Context) bool {
	client, _ := request.UserFrom(ctx)
	return f.gate.Access.Observes(client)
}

// copyRevealed gives a held create the object as it was revealed, whatever has happened to it since.
func (f *filtered) copyRevealed(answer *tracker.Outcome, into runtime.Object) error {
	object := answer.Object()
	if answer.Backend == f.backend {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object).Elem())
		return nil
	}
	// Another version of a custom resource. The two have the stored form in common.
	stored, err := runtime.Encode(answer.Backend.Codec, object)
	if err != nil {
		return err
	}
	return runtime.DecodeInto(f.backend.Codec, stored, into)
}
