package tracker

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// An Edit returns the state that a pending object should have, which is state itself for no change.
// It may also drop finalizers. It is called again if the object changes before the write.
type Edit func(obj metav1.Object, state *initialization.State) *initialization.State

var errUnchanged = errors.New("nothing to write")

// Swap edits an object by compare-and-swap, past admission, but only while it is pending with a readable state.
// It returns what storage then has under the key: an empty object if nothing, or perhaps another of the same name.
func (b *Backend) Swap(ctx context.Context, ref Ref, edit Edit) (runtime.Object, error) {
	var current runtime.Object
	written := b.New()
	err := b.Storage.GuaranteedUpdate(ctx, ref.Key, written, true, nil, func(stored runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		current = stored
		edited := stored.DeepCopyObject()
		obj, err := meta.Accessor(edited)
		if err != nil {
			return nil, nil, err
		}
		state, _ := initialization.Read(obj)
		if obj.GetUID() != ref.UID || state == nil {
			return nil, nil, errUnchanged
		}
		finalizers := len(obj.GetFinalizers())
		next := edit(obj, state)
		if next == state && len(obj.GetFinalizers()) == finalizers {
			return nil, nil, errUnchanged // On an error, storage checks that the object was not a stale one.
		}
		marks, err := rules.MarksFor(next)
		marks.Stamp(obj)
		ttl := uint64(max(response.TTL, 0))
		return edited, &ttl, err
	}, nil)
	if errors.Is(err, errUnchanged) {
		return current, nil
	}
	return written, err
}
