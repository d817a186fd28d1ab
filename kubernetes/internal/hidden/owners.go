package hidden

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
)

// ownerInterval is how often a pending object's owners are looked for, besides after a request to delete one.
const ownerInterval = time.Minute

func isOrphaning(obj metav1.Object) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

// collect deletes a pending object that has owners, none of which is left.
func (h *Objects) collect(ctx context.Context, uid types.UID) error {
	o, pending := h.get(uid)
	if !pending || len(o.owners) == 0 {
		return nil
	}
	h.dependents.AddAfter(uid, ownerInterval)
	for _, owner := range o.owners {
		if keeps, err := h.keeps(ctx, owner, o.namespace); keeps || err != nil {
			return err
		}
	}
	// It is read last: an owner that orphans it lets go of it before it goes.
	client := h.metadata.Resource(o.resource).Namespace(o.namespace)
	obj, err := client.Get(ctx, o.name, metav1.GetOptions{})
	if err == nil && obj.UID == uid && initialization.IsPending(obj) && reflect.DeepEqual(obj.OwnerReferences, o.owners) {
		err = client.Delete(ctx, o.name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &obj.ResourceVersion}, PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// keeps reports whether an owner keeps its dependents. One that cannot be looked for does.
func (h *Objects) keeps(ctx context.Context, owner metav1.OwnerReference, namespace string) (bool, error) {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	mapping, err := h.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	switch {
	case meta.IsNoMatchError(err):
		h.mapper.Reset()
		return true, nil
	case err != nil:
		return true, err
	case mapping.Scope.Name() == meta.RESTScopeNameRoot:
		namespace = ""
	case namespace == "":
		return true, nil
	}
	obj, err := h.metadata.Resource(mapping.Resource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return false, nil
	} else if err != nil {
		return true, err
	}
	return obj.UID == owner.UID && (obj.DeletionTimestamp == nil || !slices.Contains(obj.Finalizers, metav1.FinalizerDeleteDependents)), nil
}

// orphan takes an owner off its pending dependents, as the garbage collector has off the others.
func (h *Objects) orphan(ctx context.Context, owner types.UID) error {
	for _, uid := range h.ownedBy(owner) {
		o, pending := h.get(uid)
		if !pending {
			continue
		}
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"ownerReferences":[{"$patch":"delete","uid":%q}]}}`, uid, owner)
		_, err := h.metadata.Resource(o.resource).Namespace(o.namespace).Patch(ctx, o.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot orphan the pending %s %q: %v", o.resource.GroupResource(), o.name, err))
		}
	}
	return nil
}
