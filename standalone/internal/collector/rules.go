package collector

import (
	"errors"
	"iter"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// refersTo reports whether a reference, made in a namespace, means the owner. The UID alone does not
// settle it: that would let anyone hold up, or learn of, the deletion of an object in another namespace.
func (r reference) refersTo(owner *object, namespace string) bool {
	return owner != nil && r.uid == owner.uid && r.name == owner.name && r.kind == owner.resource.groupKind() &&
		(owner.namespace == "" || owner.namespace == namespace)
}

// A standing is what one owner means for a dependent.
type standing int

const (
	// keeps is an owner that exists, or that may.
	keeps standing = iota
	// waits is an owner that is being deleted in the foreground.
	waits
	// absent is an owner that a live read did not find.
	absent
	// ignored is an owner that was gone before collection began. The reference counts for nothing.
	ignored
)

// standingOf judges by the object that has the owner's name, which is nil if none has.
func standingOf(r reference, found *object) standing {
	switch {
	case found == nil || found.uid != r.uid:
		return absent
	case found.phase == foreground:
		return waits
	}
	return keeps
}

// saysGone reports whether an error is the server's word that the named object does not exist.
// A path that is not served gets a 404 too.
func saysGone(err error, name string) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

// A verdict is what becomes of a dependent. The zero value leaves it alone.
type verdict struct {
	// Drop has the positions of the references to remove.
	Drop []int
	// Delete, if set, is how to delete it.
	Delete metav1.DeletionPropagation
}

// judge decides about a dependent that is not being deleted, given the standing of each of its owners.
func judge(owners []standing, finalizers []string, hasDependents bool) verdict {
	var leaving []int
	for i, owner := range owners {
		if owner == waits || owner == absent {
			leaving = append(leaving, i)
		}
	}
	switch {
	case len(leaving) == 0 || slices.Contains(owners, keeps):
		return verdict{Drop: leaving}
	case slices.Contains(owners, waits) && hasDependents:
		return verdict{Delete: metav1.DeletePropagationForeground}
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		return verdict{Delete: metav1.DeletePropagationOrphan}
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		return verdict{Delete: metav1.DeletePropagationForeground}
	}
	return verdict{Delete: metav1.DeletePropagationBackground}
}

// isBlocked reports whether one of the dependents holds up an owner's deletion in the foreground.
// One that itself waits for the owner does not, or a cycle would never go.
func isBlocked(owner *object, dependents iter.Seq[*object], objects map[types.UID]*object) bool {
	var waiting sets.Set[types.UID]
	for dependent := range dependents {
		if !slices.ContainsFunc(dependent.owners, func(r reference) bool { return r.blocks && r.refersTo(owner, dependent.namespace) }) {
			continue
		}
		if dependent.phase != foreground {
			return true
		}
		if waiting == nil {
			waiting = waitingFor(owner, objects)
		}
		if !waiting.Has(dependent.uid) {
			return true
		}
	}
	return false
}

// waitingFor returns the objects whose deletion in the foreground o holds up, directly or through others.
func waitingFor(o *object, objects map[types.UID]*object) sets.Set[types.UID] {
	waiting := sets.New[types.UID]()
	for next := []*object{o}; len(next) > 0; next = next[1:] {
		for _, r := range next[0].owners {
			if owner := objects[r.uid]; r.blocks && r.refersTo(owner, next[0].namespace) && owner.phase == foreground && !waiting.Has(r.uid) {
				waiting.Insert(r.uid)
				next = append(next, owner)
			}
		}
	}
	return waiting
}

// dangling returns the references that lead to none of the objects.
func dangling(objects map[types.UID]*object) []link {
	var links []link
	for _, dependent := range objects {
		for _, r := range dependent.owners {
			if !r.refersTo(objects[r.uid], dependent.namespace) {
				links = append(links, newLink(dependent, r))
			}
		}
	}
	return links
}
