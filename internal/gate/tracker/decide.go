package tracker

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

var errUnchanged = errors.New("nothing to write")

// Decide puts an event to the rules that changes no more than marks and finalizers, and stores the decision by compare-and-swap, past admission.
// It returns what storage then has under the key: an empty object if nothing, or perhaps another of the same name, which it leaves alone.
func (t *Tracker) Decide(ctx context.Context, b *Backend, ref Ref, event rules.Event) (decision rules.Decision, current runtime.Object, err error) {
	written, before := b.New(), rules.Object{}
	err = b.Storage.GuaranteedUpdate(ctx, ref.Key, written, true, nil, func(stored runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		decision, current = rules.Leave{}, stored
		edited := stored.DeepCopyObject()
		obj, err := meta.Accessor(edited)
		if err == nil && obj.GetUID() == ref.UID {
			before = rules.Read(obj)
			decision, err = rules.Decide(before, event, t.Clock.Now())
		}
		switch decision.(type) {
		case rules.Advance, rules.Fail, rules.Release, rules.Stage:
			rules.CarryOut(decision, obj)
			return edited, new(uint64(max(response.TTL, 0))), err
		}
		return nil, nil, cmp.Or(err, errUnchanged) // On an error, storage checks that the object was not a stale one.
	}, nil)
	switch {
	case err == nil:
		if obj, err := meta.Accessor(written); err == nil {
			t.Decided(ctx, b, obj, before, decision)
		}
		return decision, written, nil
	case errors.Is(err, errUnchanged):
		return decision, current, nil
	}
	return decision, current, err
}
