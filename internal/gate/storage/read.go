package storage

import (
	"context"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/reply"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
	"github.com/vestibule/vestibule/internal/kube"
)

var isPending, notPending = pendingLabel(selection.Exists), pendingLabel(selection.DoesNotExist)

func pendingLabel(operator selection.Operator) labels.Requirement {
	requirement, err := labels.NewRequirement(initialization.Label, operator, nil)
	utilruntime.Must(err)
	return *requirement
}

func (f *filtered) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	options, withheld := f.view(ctx, options)
	if err := f.list(ctx, key, options, list); err != nil {
		return err
	}
	return concealAll(list, withheld)
}

func (f *filtered) list(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	if !f.hides(ctx, options) {
		return f.Interface.GetList(ctx, key, options, list)
	}
	err := f.Interface.GetList(ctx, key, hide(options), list)
	if apierrors.IsTooManyRequests(err) && options.Predicate.Limit > 0 && labelsOf(options).Empty() {
		// While a watch cache fills, it passes a paged list on to etcd, but only one that has no selector.
		err = f.listThenHide(ctx, key, options, list)
	}
	if err == nil {
		f.warnOfHidden(ctx, key, options)
	}
	return err
}

// listThenHide fills one page with visible objects, from as many unfiltered pages as that takes.
func (f *filtered) listThenHide(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	var visible []runtime.Object
	for limit := options.Predicate.Limit; ; {
		page := f.backend.NewList()
		if err := f.Interface.GetList(ctx, key, options, page); err != nil {
			return err
		}
		if err := meta.EachListItem(page, func(object runtime.Object) error {
			obj, err := meta.Accessor(object)
			if err == nil && !initialization.IsPending(obj) {
				visible = append(visible, object)
			}
			return err
		}); err != nil {
			return err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return err
		}
		if position.GetContinue() == "" || int64(len(visible)) >= limit {
			position.SetRemainingItemCount(nil) // It counts pending objects.
			reflect.ValueOf(list).Elem().Set(reflect.ValueOf(page).Elem())
			return meta.SetList(list, visible)
		}
		options.ResourceVersion, options.ResourceVersionMatch = "", ""
		options.Predicate.Continue, options.Predicate.Limit = position.GetContinue(), limit-int64(len(visible))
	}
}

func (f *filtered) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	options, withheld := f.view(ctx, options)
	if f.hides(ctx, options) {
		options = hide(options)
	}
	source, err := f.Interface.Watch(ctx, key, options)
	if err != nil {
		return nil, err
	}
	return concealEvents(ctx, source, withheld), nil
}

// hides reports whether a list or watch leaves out pending objects.
// A list that serves a deletion does not: that is one of a collection, or has no request at all.
func (f *filtered) hides(ctx context.Context, options storage.ListOptions) bool {
	info, ok := request.RequestInfoFrom(ctx)
	return ok && info.Verb != "deletecollection" && info.Verb != "delete" && !f.optedIn(ctx) && !requiresLabel(labelsOf(options))
}

// hide narrows the predicate, so that paging works and a watcher gets the reveal as an ADDED.
func hide(options storage.ListOptions) storage.ListOptions {
	options.Predicate.Label = labelsOf(options).Add(notPending)
	return options
}

func labelsOf(options storage.ListOptions) labels.Selector {
	if options.Predicate.Label == nil {
		return labels.Everything()
	}
	return options.Predicate.Label
}

func requiresLabel(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return (r.Key() == initialization.Label || strings.HasPrefix(r.Key(), initialization.CheckLabelPrefix)) &&
			slices.Contains([]selection.Operator{selection.Exists, selection.Equals, selection.DoubleEquals, selection.In}, r.Operator())
	})
}

func (f *filtered) optedIn(ctx context.Context) bool {
	if r := inflight.From(ctx); r.OptedIn || r.Own && kube.ServerSees(f.backend.Resource) {
		return true
	}
	return f.isObserver(ctx)
}

func (f *filtered) Get(ctx context.Context, key string, options storage.GetOptions, into runtime.Object) error {
	if r := inflight.From(ctx); r.Answer != nil && r.Answer.Backend.Resource == f.backend.Resource {
		err := f.copyRevealed(r.Answer, into)
		if err == nil {
			r.Read = into
			conceal(into)
		}
		return err
	}
	if err := f.Interface.Get(ctx, key, options, into); err != nil {
		return err
	}
	conceal(into)
	obj, err := meta.Accessor(into)
	if err != nil || !initialization.IsPending(obj) {
		return err
	}
	info, ok := request.RequestInfoFrom(ctx)
	switch {
	case !ok:
		return nil
	case isClosed(info):
		return f.checkSubresource(ctx, info, obj)
	case info.Verb == "get" && !f.optedIn(ctx):
		return reply.About(f.backend.Resource, obj, rules.Read(obj).State).Uninitialized(f.gate.GetStatus)
	case info.Subresource != "" && (info.Verb == "update" || info.Verb == "patch") && !f.isObserver(ctx):
		// This is all that storage sees of a dry run, and admission may see only a Scale.
		return f.checkSubresource(ctx, info, obj)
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
	if answer.Backend.Kind() == f.backend.Kind() && reflect.TypeOf(object) == reflect.TypeOf(into) {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object).Elem())
		return nil
	}
	// Another version of the resource. The two have the stored form in common.
	stored, err := runtime.Encode(answer.Backend.Codec, object)
	if err != nil {
		return err
	}
	return runtime.DecodeInto(f.backend.Codec, stored, into)
}
