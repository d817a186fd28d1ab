package admission

import (
	"context"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/internal/gate/guarded"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// storeOf returns the store that a request's resource is, or has as its field Store, and otherwise nil. The scope has it for the sake of its table.
func storeOf(o admission.ObjectInterfaces) *registry.Store {
	scope, ok := o.(*handlers.RequestScope)
	if !ok {
		return nil
	}
	resource := reflect.ValueOf(scope.TableConvertor)
	if outer := reflect.Indirect(resource); outer.Kind() == reflect.Struct {
		if field, ok := outer.Type().FieldByName("Store"); ok && field.Anonymous && len(field.Index) == 1 {
			resource = outer.Field(field.Index[0])
		}
	}
	if !resource.IsValid() {
		return nil
	}
	store, _ := reflect.TypeAssert[*registry.Store](resource)
	return store
}

// allocates reports whether the store takes something, such as an address, for an update before that is stored.
func allocates(store *registry.Store) bool { return store != nil && store.BeginUpdate != nil }

// editAsCreate holds an edit of a pending object to its store's rules for creates, in place of those for updates, under which fields may be immutable.
// It then makes the old object like the new one, so that the store finds nothing to refuse. The write keeps the true one for validating admission.
func editAsCreate(ctx context.Context, w *inflight.Write, a admission.Attributes, o admission.ObjectInterfaces) error {
	store, object, old := storeOf(o), a.GetObject(), a.GetOldObject()
	if store == nil || allocates(store) || store.BeginCreate != nil || store.CreateStrategy == nil || guarded.SameContent(object, old) {
		return nil
	}
	if _, wrapped := store.UpdateStrategy.(interface{ ValidatesPending() }); wrapped {
		return nil
	}
	edited, stored, was := object.DeepCopyObject(), old.DeepCopyObject(), metaOf(old)
	metaOf(edited).SetUID(was.GetUID())
	metaOf(edited).SetGeneration(was.GetGeneration())
	store.UpdateStrategy.PrepareForUpdate(ctx, edited, old)

	asCreated := func(object runtime.Object) runtime.Object {
		object = object.DeepCopyObject()
		store.CreateStrategy.PrepareForCreate(request.WithUser(ctx, rules.Creator(w.Stored.State)), object)
		return object
	}
	candidate := asCreated(edited)
	if _, custom := object.(runtime.Unstructured); !custom && !sameButMetadata(candidate, edited) {
		created := candidate
		derive(valueOf(edited), valueOf(stored), valueOf(created), valueOf(asCreated(stored)))
		// Its spec is not prepared twice, since that may append to it each time.
		if candidate = edited.DeepCopyObject(); valueOf(created).FieldByName("Status").IsValid() {
			valueOf(candidate).FieldByName("Status").Set(valueOf(created).FieldByName("Status"))
		}
	}
	if errs := rest.ValidateCreate(ctx, candidate, store.CreateStrategy); len(errs) > 0 {
		return apierrors.NewInvalid(a.GetKind().GroupKind(), a.GetName(), errs)
	}
	w.Old = stored
	setAllButMetadata(object, edited.DeepCopyObject())
	setAllButMetadata(old, edited)
	was.SetGeneration(metaOf(edited).GetGeneration())
	return nil
}

func valueOf(object runtime.Object) reflect.Value { return reflect.ValueOf(object).Elem() }

// derive works out again the fields that a create derives from others, such as a pod's QoS class: those
// that are still what a create of the old object gives, and that a create of the edited one gives otherwise.
func derive(edited, old, editedCreated, oldCreated reflect.Value) {
	same := func(a, b reflect.Value) bool { return reflect.DeepEqual(a.Interface(), b.Interface()) }
	t := edited.Type()
	switch {
	case t == reflect.TypeFor[metav1.ObjectMeta]() || same(editedCreated, oldCreated):
	case t.Kind() == reflect.Struct && !slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return !f.IsExported() && len(f.Index) == 1 }):
		for i := range t.NumField() {
			derive(edited.Field(i), old.Field(i), editedCreated.Field(i), oldCreated.Field(i))
		}
	case same(edited, old) && same(old, oldCreated):
		edited.Set(editedCreated)
	}
}

func sameButMetadata(a, b runtime.Object) bool {
	status := func(object runtime.Object) reflect.Value { return valueOf(object).FieldByName("Status") }
	return guarded.SameContent(a, b) && (!status(a).IsValid() || reflect.DeepEqual(status(a).Interface(), status(b).Interface()))
}

func setAllButMetadata(object, from runtime.Object) {
	if custom, ok := object.(runtime.Unstructured); ok {
		content := from.(runtime.Unstructured).UnstructuredContent()
		content = maps.Clone(content)
		content["metadata"] = custom.UnstructuredContent()["metadata"]
		custom.SetUnstructuredContent(content)
		return
	}
	for i, to := 0, valueOf(object); i < to.NumField(); i++ {
		if field := to.Type().Field(i); field.IsExported() && field.Name != "ObjectMeta" {
			to.Field(i).Set(valueOf(from).Field(i))
		}
	}
}

// withOld is an update's attributes, with the object that is really stored.
type withOld struct {
	admission.Attributes
	old runtime.Object
}

func (a withOld) GetOldObject() runtime.Object { return a.old }

// asResize has quota charge what an initializer adds to a pod, which it does for no other update.
type asResize struct{ admission.Attributes }

func (asResize) GetSubresource() string { return "resize" }
