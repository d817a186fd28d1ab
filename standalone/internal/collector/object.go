package collector

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// object is all that the collector keeps of one. It is never changed.
type object struct {
	resource        *resource
	uid             types.UID
	namespace, name string
	owners          []reference
	phase           phase
}

type reference struct {
	kind   schema.GroupKind
	name   string
	uid    types.UID
	blocks bool
}

// A phase says how far an object's deletion has come.
type phase uint8

const (
	living phase = iota
	// deleting waits for finalizers that are not the collector's.
	deleting
	// orphaning waits until no dependent refers to the object.
	orphaning
	// foreground waits until the dependents that block it are gone.
	foreground
)

// finalizer returns the one that the collector removes to end the phase, if there is one.
func (p phase) finalizer() string {
	switch p {
	case orphaning:
		return metav1.FinalizerOrphanDependents
	case foreground:
		return metav1.FinalizerDeleteDependents
	}
	return ""
}

func phaseOf(obj metav1.Object) phase {
	switch {
	case obj.GetDeletionTimestamp() == nil:
		return living
	case slices.Contains(obj.GetFinalizers(), orphaning.finalizer()):
		return orphaning
	case slices.Contains(obj.GetFinalizers(), foreground.finalizer()):
		return foreground
	}
	return deleting
}

func newObject(r *resource, obj metav1.Object) *object {
	o := &object{resource: r, uid: obj.GetUID(), namespace: obj.GetNamespace(), name: obj.GetName(), phase: phaseOf(obj)}
	for _, owner := range obj.GetOwnerReferences() {
		// Any version of the kind leads to the same object, and the one that is named may be retired.
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		o.owners = append(o.owners, reference{kind, owner.Name, owner.UID, ptr.Deref(owner.BlockOwnerDeletion, false)})
	}
	return o
}

func (o *object) String() string {
	return plaintext.Line(o.resource.GroupResource().String() + " " + klog.KRef(o.namespace, o.name).String())
}
