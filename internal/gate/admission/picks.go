package admission

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/internal/gate/inflight"
)

// repeatPicks has an update that runs again ask for what its store picked when it was staged, such as a node port, since the checks
// have seen those values. If one has been taken meanwhile, the store picks another, and the change ends as any does whose fields vary.
func repeatPicks(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) {
	stagedBefore := inflight.From(ctx).Attempt().StagedBefore
	if stagedBefore == nil || a.GetSubresource() != "" || !allocates(storeOf(o)) {
		return
	}
	earlier := stagedBefore()
	if reflect.TypeOf(earlier) != reflect.TypeOf(a.GetObject()) {
		return
	}
	// rehearse returns what the store would make of an object, or nil if it would refuse it.
	rehearse := func(object runtime.Object) runtime.Object {
		object = object.DeepCopyObject()
		finish, err := storeOf(o).BeginUpdate(ctx, object, a.GetOldObject().DeepCopyObject(), &metav1.UpdateOptions{})
		if err != nil {
			return nil
		}
		finish(ctx, false)
		return object
	}
	if picked, asked := rehearse(a.GetObject()), a.GetObject().DeepCopyObject(); picked != nil {
		if fillPicks(valueOf(asked), valueOf(picked), valueOf(a.GetOldObject()), valueOf(earlier)); rehearse(asked) != nil {
			valueOf(a.GetObject()).Set(valueOf(asked))
		}
	}
}

// fillPicks gives their earlier values to the fields that a request leaves empty, and for which the store picks other than the live ones.
func fillPicks(asked, picked, live, earlier reflect.Value) {
	switch {
	case !asked.CanSet() || reflect.DeepEqual(picked.Interface(), asked.Interface()) || reflect.DeepEqual(picked.Interface(), live.Interface()):
	case asked.Kind() == reflect.Struct:
		for i := range asked.NumField() {
			fillPicks(asked.Field(i), picked.Field(i), live.Field(i), earlier.Field(i))
		}
	case asked.IsZero():
		asked.Set(earlier)
	case asked.Kind() == reflect.Slice:
		for i := range min(asked.Len(), picked.Len(), earlier.Len()) {
			item := reflect.Zero(asked.Type().Elem())
			if i < live.Len() {
				item = live.Index(i)
			}
			fillPicks(asked.Index(i), picked.Index(i), item, earlier.Index(i))
		}
	}
}
