package storage

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
)

// In kube-apiserver, one set of informers serves the controller manager's garbage collector and quota, which must see
// pending objects, and all its other controllers, which must not. Only what no controller can act on is shown to them.

// feedsControllers reports whether a list or watch is for those informers. The ones that take only metadata serve the first two alone.
func (f *filtered) feedsControllers(ctx context.Context) bool {
	if !f.gate.Access.Cluster {
		return false
	}
	r := inflight.From(ctx)
	info, ok := request.RequestInfoFrom(ctx)
	return ok && (info.Verb == "list" || info.Verb == "watch") && !r.OptedIn && !r.MetadataOnly && f.isObserver(ctx)
}

// view returns the options of a list or watch, and the further annotations to keep from it. Controllers get only the pending objects
// that they have created and count; and pending namespaces, which they must empty if those fail, and in which they can create nothing.
func (f *filtered) view(ctx context.Context, options storage.ListOptions) (_ storage.ListOptions, withheld []string) {
	if !f.feedsControllers(ctx) {
		return options, nil
	}
	if f.backend.Resource != corev1.Resource("namespaces") {
		options.Predicate.Label = orCounted{hide(options).Predicate.Label, labelsOf(options)}
	}
	return options, copiedMarks
}

// orCounted is a selector that hides pending objects, with an exception.
type orCounted struct {
	labels.Selector
	asked labels.Selector
}

func (s orCounted) Matches(l labels.Labels) bool {
	return s.Selector.Matches(l) || l.Has(initialization.CountedLabel) && s.asked.Matches(l)
}

// copiedMarks are kept from controllers. The Deployment controller would copy them to its
// ReplicaSets, which drop them, and then spend every turn on copying them again.
var copiedMarks = []string{initialization.Staged, initialization.Checked}
