package collector

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
)

// collect deletes a dependent that no owner keeps, or removes its references to those that do not.
func (c *Collector) collect(ctx context.Context, uid string) error {
	o, hasDependents := c.graph.get(types.UID(uid))
	if o == nil || o.phase != living {
		return nil
	}
	if c.isSpared(o) {
		c.mention.Do(func() {
			klog.FromContext(ctx).Info("Some objects lost their owners before this server collected garbage. They are kept until you delete them",
				"example", o.String(), "listWith", "kubectl get --raw "+SparedPath)
		})
	}
	if !slices.ContainsFunc(o.owners, func(r reference) bool {
		owner, _ := c.graph.doubt(o, r)
		return owner != nil && !c.spared.Has(newLink(o, r))
	}) {
		return nil
	}
	if err := c.settle(ctx, o, hasDependents); err != nil {
		return fmt.Errorf("collecting %s: %w", o, err)
	}
	return nil
}

func (c *Collector) settle(ctx context.Context, o *object, hasDependents bool) error {
	live, err := c.read(ctx, o)
	if err != nil || live == nil || live.DeletionTimestamp != nil {
		return err
	}
	o = newObject(o.resource, live)
	owners := make([]standing, len(o.owners))
	for i, r := range o.owners {
		if owners[i], err = c.standing(ctx, o, r); err != nil {
			return err
		}
	}
	switch v := judge(owners, live.Finalizers, hasDependents); {
	case v.Delete != "":
		klog.FromContext(ctx).V(2).Info("Deleting an object that no owner keeps", "object", o.String(), "uid", o.uid, "propagation", v.Delete)
		// The version matters as much as the UID: the object may have been orphaned or adopted since it was read.
		err := c.at(o).Delete(ctx, o.name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &live.UID, ResourceVersion: &live.ResourceVersion}, PropagationPolicy: &v.Delete,
		})
		if !saysGone(err, o.name) {
			return err
		}
	case len(v.Drop) > 0:
		for _, i := range slices.Backward(v.Drop) {
			live.OwnerReferences = slices.Delete(live.OwnerReferences, i, i+1)
		}
		return c.update(ctx, o, live)
	}
	return nil
}

func (c *Collector) standing(ctx context.Context, dependent *object, r reference) (standing, error) {
	if c.spared.Has(newLink(dependent, r)) {
		return ignored, nil
	}
	owner, deleted := c.graph.doubt(dependent, r)
	if owner == nil {
		return keeps, nil
	}
	switch live, err := c.at(owner).Get(ctx, owner.name, metav1.GetOptions{}); {
	case err == nil:
		return standingOf(r, newObject(owner.resource, live)), nil
	case saysGone(err, owner.name), deleted && apierrors.IsNotFound(err): // A CRD goes right after its last object.
		return standingOf(r, nil), nil
	default:
		return keeps, fmt.Errorf("reading its owner, %s: %w", owner, err)
	}
}
