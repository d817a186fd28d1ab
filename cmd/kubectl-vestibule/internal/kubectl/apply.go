package kubectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	watchtools "k8s.io/client-go/tools/watch"
)

type applyOptions struct {
	*program
	wait, force  bool
	timeout      time.Duration
	fieldManager string
}

// application is a manifest, and what has come of applying it.
type application struct {
	target
	manifest []byte
	// last is the object that the manifest went into, as it was when last seen.
	last summary
}

func (p *program) applyCommand() *cobra.Command {
	o := &applyOptions{program: p}
	cmd := &cobra.Command{
		Use:   "apply -f FILE --wait",
		Short: "Apply manifests, and succeed only if they are live",
		Long: `Apply manifests on the server side, and succeed only if they are live.

Exits with 0 if every object is visible with this content, as admission and the
initializers edited it; 2 if one is refused, fails, or is deleted or overwritten
meanwhile; and 3 if one is still pending or its change still staged, at --timeout
or for want of --wait. With --wait, a change that has passed its checks is sent again.`,
		Example: "  kubectl vestibule apply -f web.yaml --wait\n  kubectl vestibule apply -f manifests/ --wait --timeout=1h",
		PreRunE: checkTimeout(&o.timeout),
	}
	cmd.Flags().BoolVar(&o.wait, "wait", false, "Wait for the initializers and checks, however long they take")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "How long the whole command may take; 0 leaves it to the steps' own deadlines")
	cmd.Flags().BoolVar(&o.force, "force-conflicts", false, "Take over fields that another manager owns")
	cmd.Flags().StringVar(&o.fieldManager, "field-manager", "kubectl", "The manager that owns the applied fields")
	return p.manifestCommand(cmd, o.run)
}

func (o *applyOptions) run(ctx context.Context, c *cluster, manifests []*unstructured.Unstructured) error {
	all, err := c.plan(manifests)
	if err != nil {
		return err
	}
	ctx, cancel := watchtools.ContextWithOptionalTimeout(ctx, o.timeout)
	defer cancel()
	if err = o.applyAll(ctx, c, all); err == nil {
		err = o.confirm(ctx, c, all)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return exitStatus{fmt.Errorf("gave up after %s: %w", o.timeout, err), exitTimedOut}
	}
	if err != nil {
		return err
	}
	var items []summary
	for _, a := range all {
		if items = append(items, a.last); o.format == "" {
			printLine(o.Out, "%s is live", a.target)
		}
	}
	if o.format == "" {
		return nil
	}
	return printData(o.Out, o.format, map[string][]summary{"items": items})
}

// plan finds what is wrong with the manifests before any is applied.
func (c *cluster) plan(manifests []*unstructured.Unstructured) (all []*application, err error) {
	for _, manifest := range manifests {
		t, err := c.targetOf(manifest)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s %q: %w", manifest.GetKind(), manifest.GetName(), err)
		case t.name == "":
			return nil, fmt.Errorf("a %s has no metadata.name, which an apply needs", t.kind)
		case slices.ContainsFunc(all, func(a *application) bool { return a.String() == t.String() && a.namespace == t.namespace }):
			return nil, fmt.Errorf("%s is given twice", t)
		}
		encoded, err := manifest.MarshalJSON()
		if err != nil {
			return nil, err
		}
		all = append(all, &application{target: t, manifest: encoded})
	}
	return all, nil
}

// applyAll applies in order, and waits for all at once: a step may need a later object. It stops at the first failure.
func (o *applyOptions) applyAll(ctx context.Context, c *cluster, all []*application) error {
	waits, ctx := errgroup.WithContext(ctx)
	waits.Go(func() error {
		for _, a := range all {
			if err := o.send(ctx, c, a); err != nil {
				return err
			}
			progress := newProgress(o.ErrOut)
			if len(all) > 1 {
				progress.width, progress.prefix = 0, a.String()+": "
			}
			switch {
			case a.last.Phase == phaseChanged || a.last.Phase == phaseStaged && o.wait:
				waits.Go(func() error { return o.awaitChange(ctx, c, a, progress) })
			case a.last.Phase != phasePending || !o.wait:
			case a.GroupResource() == schema.GroupResource{Resource: "namespaces"}: // later objects may go into it
				if err := o.awaitReveal(ctx, c, a, progress); err != nil {
					return err
				}
			default:
				waits.Go(func() error { return o.awaitReveal(ctx, c, a, progress) })
			}
		}
		return nil
	})
	return waits.Wait()
}

// awaitReveal follows the very object that a manifest went into, and no other of its name.
func (o *applyOptions) awaitReveal(ctx context.Context, c *cluster, a *application, progress *progress) (err error) {
	l := c.listThroughOutages(ctx, a.resource, a.byName()) // a server that stops ends its holds
	if l.err != nil {
		return fmt.Errorf("%s is pending, and cannot be followed: %w", a.target, l.err)
	}
	if items := l.list.Items; len(items) == 1 && items[0].UID == a.last.UID && !summarize(a.resource, &items[0]).live() {
		a.last = summarize(a.resource, &items[0])
	} else { // It has ended already. The events since the apply say how.
		l.list.ResourceVersion, l.list.Items = a.last.object.ResourceVersion, []metav1.PartialObjectMetadata{*a.last.object}
	}
	if a.last, err = o.await(ctx, c, l, a.last, progress, summary.waits); err != nil {
		return fmt.Errorf("%s is pending, and cannot be followed: %w", a.target, err)
	}
	if a.last.Phase == phasePending {
		return a.last.stillWaits(fmt.Sprint(" after ", o.timeout))
	}
	return a.last.err()
}

// awaitChange sends a manifest again when its change has passed. It does so too when another
// request has made that take effect, since only the reply proves that this content is live.
func (o *applyOptions) awaitChange(ctx context.Context, c *cluster, a *application, progress *progress) (err error) {
	for outages := 0; a.last.Phase == phaseChanged || a.last.Phase == phaseStaged && o.wait; {
		if a.last, err = o.awaitPass(ctx, c, a.last, progress); err != nil {
			return fmt.Errorf("the change to %s is staged, and cannot be followed: %w", a.target, err)
		}
		if err := a.last.err(); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return a.last.stillWaits(fmt.Sprint(" after ", o.timeout))
		}
		err := o.send(ctx, c, a)
		if _, verdict := errors.AsType[exitStatus](err); verdict || ctx.Err() != nil || outages == maxRetries {
			return err
		}
		if err != nil { // It may have been withdrawn by the time that the server is back.
			outages++
			l := c.listThroughOutages(ctx, a.resource, a.byName())
			if l.err != nil || len(l.list.Items) == 0 {
				return err
			}
			if s := summarize(a.resource, &l.list.Items[0]); a.last.Change != nil {
				a.last = a.last.changeIn(s)
			}
		}
	}
	if a.last.Phase == phasePending { // It was deleted just before it was sent again.
		return o.awaitReveal(ctx, c, a, progress)
	}
	return a.last.err()
}

// confirm checks that nothing has undone one apply during the wait for another.
func (o *applyOptions) confirm(ctx context.Context, c *cluster, all []*application) error {
	for _, a := range all {
		if a.last.waits() {
			return a.last.stillWaits("; with --wait, this command waits for it")
		}
		now, err := c.get(ctx, a.target)
		switch {
		case apierrors.IsNotFound(err) || err == nil && now.UID != a.last.UID:
			return refusedf("%s was applied, and has been deleted since", a.target)
		case err != nil:
			return fmt.Errorf("%s was applied, and cannot be read back: %w", a.target, err)
		case now.DeletionTimestamp != nil:
			return refusedf("%s is being deleted", a.target)
		case !equality.Semantic.DeepEqual(o.applied(now), o.applied(a.last.object)):
			return refusedf("%s was applied, and another write has changed its fields since", a.target)
		}
	}
	return nil
}

// applied returns the server's record of the apply. That changes if another
// manager changes an applied field, or this one applies something else.
func (o *applyOptions) applied(obj *metav1.PartialObjectMetadata) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(slices.Clone(obj.ManagedFields), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager != o.fieldManager || e.Operation != metav1.ManagedFieldsOperationApply || e.Subresource != ""
	})
}
