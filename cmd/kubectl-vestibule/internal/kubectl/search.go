package kubectl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/util/workqueue"

	"github.com/vestibule/vestibule/initialization"
)

const concurrentLists = 8

// listing is the answer to a list of one resource.
type listing struct {
	resource
	options metav1.ListOptions
	list    *metav1.PartialObjectMetadataList
	err     error
}

func (c *cluster) list(ctx context.Context, r resource, options metav1.ListOptions) listing {
	list, err := r.in(c.reader).List(ctx, options)
	return listing{r, options, list, err}
}

// listWaiting lists the pending objects and then, if it may, those with a staged change. No one selector finds both.
func (c *cluster) listWaiting(ctx context.Context, r resource) []listing {
	pending := c.list(ctx, r, metav1.ListOptions{LabelSelector: initialization.Label})
	if pending.err != nil {
		return []listing{pending}
	}
	return []listing{pending, c.list(ctx, r, metav1.ListOptions{LabelSelector: initialization.Staged})}
}

// gateable returns the resources that can have pending objects. Configurations
// don't tell: some are files, and an object outlives the one that gated it.
// If some groups are down, it returns the others as well as an error.
func (c *cluster) gateable() ([]resource, error) {
	lists, err := c.discovery.ServerPreferredResources()
	var resources []resource
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"create", "list"}}, lists) {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, api := range list.APIResources {
			r := resource{GroupVersionResource: version.WithResource(api.Name), kind: api.Kind}
			if api.Namespaced {
				r.namespace = c.namespace
			}
			resources = append(resources, r)
		}
	}
	slices.SortFunc(resources, func(a, b resource) int { return strings.Compare(a.String(), b.String()) })
	return resources, err
}

// search is what could be learnt of the pending objects and staged changes of many resources.
type search struct {
	found []listing
	// forbidden and failures are the gaps in it.
	forbidden []listing
	failures  []error
}

func (c *cluster) searchAll(ctx context.Context) (search, error) {
	var s search
	c.discovery.Invalidate() // a resource that is newer than the cache must not be missed
	resources, err := c.gateable()
	if discovery.IsGroupDiscoveryFailedError(err) {
		s.failures = append(s.failures, err)
	} else if err != nil {
		return s, err
	}
	listings := make([][]listing, len(resources))
	workqueue.ParallelizeUntil(ctx, concurrentLists, len(resources), func(i int) { listings[i] = c.listWaiting(ctx, resources[i]) })
	if err := ctx.Err(); err != nil {
		return s, err
	}
	for _, l := range slices.Concat(listings...) {
		switch {
		case l.err == nil:
			s.found = append(s.found, l)
		case apierrors.IsForbidden(l.err):
			s.forbidden = append(s.forbidden, l)
		case !apierrors.IsNotFound(l.err): // if it is, the resource has just been removed
			s.failures = append(s.failures, fmt.Errorf("listing %s: %w", l.GroupResource(), l.err))
		}
	}
	return s, nil
}

func (s search) summaries() []summary {
	summaries := []summary{}
	for _, l := range s.found {
		for i := range l.list.Items {
			// A server that is not ours may ignore the selector.
			if found := summarize(l.resource, &l.list.Items[i]); found.Phase != phaseRevealed {
				summaries = append(summaries, found)
			}
		}
	}
	return summaries
}

// forbiddenNames names a few of the resources that the user may not list. On a
// host there are dozens, so those that are not Kubernetes' own come first.
func (s search) forbiddenNames() string {
	const shown = 3
	var names, builtIn []string
	for _, l := range s.forbidden {
		if !strings.Contains(l.Group, ".") || strings.HasSuffix(l.Group, ".k8s.io") {
			builtIn = append(builtIn, l.GroupResource().String())
		} else {
			names = append(names, l.GroupResource().String())
		}
	}
	if names = append(names, builtIn...); len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
