package inflight

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// OnlyLetsGo reports whether a write does no more than the garbage collector does:
// it drops finalizers or owner references, or stops a reference from blocking its owner's deletion.
func OnlyLetsGo(object, oldObject runtime.Object) bool {
	object = object.DeepCopyObject()
	obj, err := meta.Accessor(object)
	if err != nil {
		return false
	}
	old, err := meta.Accessor(oldObject)
	if err != nil {
		return false
	}
	for _, finalizer := range obj.GetFinalizers() {
		if !slices.Contains(old.GetFinalizers(), finalizer) {
			return false
		}
	}
	for _, owner := range obj.GetOwnerReferences() {
		if !slices.ContainsFunc(old.GetOwnerReferences(), func(was metav1.OwnerReference) bool {
			if !ptr.Deref(owner.BlockOwnerDeletion, false) {
				was.BlockOwnerDeletion = owner.BlockOwnerDeletion
			}
			return equality.Semantic.DeepEqual(owner, was)
		}) {
			return false
		}
	}
	obj.SetFinalizers(old.GetFinalizers())
	obj.SetOwnerReferences(old.GetOwnerReferences())
	obj.SetManagedFields(old.GetManagedFields())
	return equality.Semantic.DeepEqual(object, oldObject)
}
