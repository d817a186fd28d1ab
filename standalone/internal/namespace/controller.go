// Package namespace sees to it that nothing outlives its namespace.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/standalone/internal/controller"
)

const (
	// settleTime lets the caches of every replica hear of the deletion.
	settleTime      = time.Second
	pageSize        = 500
	parallelDeletes = 16
)

// errGone says that another replica has finished with the namespace.
var errGone = errors.New("the namespace is gone")

type deleter struct {
	client  kubernetes.Interface
	objects metadata.Interface
	clock   clock.PassiveClock
}

func newDeleter(config *rest.Config, clock clock.PassiveClock) (*deleter, error) {
	config = initialization.OptIn(config)
	config.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	objects, err := metadata.NewForConfig(config)
	return &deleter{client, objects, clock}, err
}

// NewController returns the controller that deletes a terminating namespace's content, pending objects too, and then lets it go.
// Several replicas may run it at once.
//
// It empties a namespace that was never admitted with chores, whose requests skip admission, so that no policy can keep it.
func NewController(config, chores *rest.Config, informer coreinformers.NamespaceInformer, clock clock.PassiveClock) (*controller.Controller, error) {
	ordinary, err := newDeleter(config, clock)
	if err != nil {
		return nil, err
	}
	unchecked, err := newDeleter(chores, clock)
	if err != nil {
		return nil, err
	}
	c := controller.New("namespace", func(ctx context.Context, name string) error {
		ns, err := ordinary.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		switch {
		case err != nil:
			return ignoreNotFound(err)
		case initialization.IsPending(ns):
			return unchecked.finish(ctx, ns)
		}
		return ordinary.finish(ctx, ns)
	})
	return c, c.Watch(informer.Informer(), func(ns metav1.Object) {
		if ns.GetDeletionTimestamp() != nil {
			c.Queue.AddAfter(ns.GetName(), settleTime)
		}
	})
}

func (d *deleter) finish(ctx context.Context, ns *corev1.Namespace) (err error) {
	namespaces := d.client.CoreV1().Namespaces()
	// The controllers behind a pending namespace's other finalizers never saw it, and never will.
	ours := func(f corev1.FinalizerName) bool {
		return f == corev1.FinalizerKubernetes || initialization.IsPending(ns)
	}
	if ns.DeletionTimestamp == nil || !slices.ContainsFunc(ns.Spec.Finalizers, ours) {
		return nil
	}
	if err := d.empty(ctx, ns); errors.Is(err, errGone) {
		return nil
	} else if err != nil {
		return errors.Join(err, d.report(ctx, ns, err))
	}
	if len(ns.Status.Conditions) > 0 { // Another finalizer may keep the namespace, which must not go on naming content.
		ns.Status.Conditions = slices.DeleteFunc(ns.Status.Conditions, isContentRemaining)
		if ns, err = namespaces.UpdateStatus(ctx, ns, metav1.UpdateOptions{}); err != nil {
			return ignoreNotFound(err)
		}
	}
	ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, ours)
	_, err = namespaces.Finalize(ctx, ns, metav1.UpdateOptions{})
	return ignoreNotFound(err)
}

// empty succeeds only if nothing is left.
func (d *deleter) empty(ctx context.Context, ns *corev1.Namespace) error {
	lists, discoveryErr := d.client.Discovery().ServerPreferredNamespacedResources()
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	if err != nil {
		return err
	}
	errs := []error{discoveryErr}
	for _, resource := range slices.SortedFunc(maps.Keys(resources), func(a, b schema.GroupVersionResource) int { return strings.Compare(a.String(), b.String()) }) {
		if err := d.deleteAll(ctx, ns, resource); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", resource.GroupResource(), err))
		}
	}
	return errors.Join(errs...)
}

func (d *deleter) deleteAll(ctx context.Context, ns *corev1.Namespace, resource schema.GroupVersionResource) error {
	objects := d.objects.Resource(resource).Namespace(ns.Name)
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := objects.List(ctx, options)
		if err != nil || len(page.Items) == 0 && options.Continue == "" && page.Continue == "" {
			return ignoreNotFound(err)
		}
		if err := d.deletePage(ctx, ns, objects, page.Items); err != nil {
			return err
		}
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	left, err := objects.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil || len(left.Items) == 0 {
		return ignoreNotFound(err)
	}
	return fmt.Errorf("%q remains, with finalizers %q", left.Items[0].Name, left.Items[0].Finalizers)
}

// deletePage deletes by UID, and only objects that were listed while ns still existed.
// A collection delete that came late would empty a new namespace of the same name.
func (d *deleter) deletePage(ctx context.Context, ns *corev1.Namespace, objects metadata.ResourceInterface, items []metav1.PartialObjectMetadata) error {
	current, err := d.client.CoreV1().Namespaces().Get(ctx, ns.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && current.UID != ns.UID {
		return errGone
	} else if err != nil {
		return err
	}
	var deletes errgroup.Group
	deletes.SetLimit(parallelDeletes)
	// Nobody can see a namespace that was never admitted, so nobody would come to mend what holds it.
	overdue := initialization.IsPending(ns) && d.clock.Since(ns.DeletionTimestamp.Time) >= rules.Grace
	for _, item := range items {
		switch {
		case item.DeletionTimestamp == nil:
			deletes.Go(func() error {
				return ignoreNotFound(objects.Delete(ctx, item.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &item.UID}}))
			})
		case overdue:
			deletes.Go(func() error {
				patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, "finalizers": null}}`, item.ResourceVersion)
				_, err := objects.Patch(ctx, item.Name, types.MergePatchType, patch, metav1.PatchOptions{})
				return ignoreNotFound(err)
			})
		}
	}
	return deletes.Wait()
}

// report says in the namespace's status what its deletion waits for.
func (d *deleter) report(ctx context.Context, ns *corev1.Namespace, cause error) error {
	condition := corev1.NamespaceCondition{
		Type: corev1.NamespaceContentRemaining, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now(),
		Reason: "SomeResourcesRemain", Message: cause.Error(),
	}
	switch i := slices.IndexFunc(ns.Status.Conditions, isContentRemaining); {
	case i < 0:
		ns.Status.Conditions = append(ns.Status.Conditions, condition)
	case ns.Status.Conditions[i].Message != condition.Message:
		ns.Status.Conditions[i].Message = condition.Message
	default:
		return nil
	}
	_, err := d.client.CoreV1().Namespaces().UpdateStatus(ctx, ns, metav1.UpdateOptions{})
	return ignoreNotFound(err)
}

func isContentRemaining(c corev1.NamespaceCondition) bool {
	return c.Type == corev1.NamespaceContentRemaining
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
