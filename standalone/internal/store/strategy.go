package store

import (
	"context"
	"reflect"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vestibule/vestibule/internal/server/apigroup"
)

// strategy governs writes to the main path of a Resource.
type strategy[T Object] struct {
	runtime.ObjectTyper
	names.NameGenerator
	resource Resource[T]
	version  fieldpath.APIVersion
}

func newStrategy[T Object](r Resource[T], typer runtime.ObjectTyper, version schema.GroupVersion) *strategy[T] {
	if r.ValidName == nil {
		r.ValidName = apivalidation.NameIsDNSSubdomain
	}
	return &strategy[T]{typer, names.SimpleNameGenerator, r, fieldpath.APIVersion(version.String())}
}

func (s *strategy[T]) NamespaceScoped() bool                    { return s.resource.Namespaced }
func (s *strategy[T]) AllowCreateOnUpdate(context.Context) bool { return s.resource.CreateOnUpdate }
func (*strategy[T]) Canonicalize(runtime.Object)                {}

func (s *strategy[T]) AllowUnconditionalUpdate(context.Context) bool {
	return !s.resource.NeedsResourceVersion
}

func (s *strategy[T]) WarningsOnCreate(ctx context.Context, obj runtime.Object) []string {
	if s.resource.Warnings == nil {
		return nil
	}
	return s.resource.Warnings(ctx, obj.(T))
}

func (s *strategy[T]) WarningsOnUpdate(ctx context.Context, obj, _ runtime.Object) []string {
	return s.WarningsOnCreate(ctx, obj)
}

func (s *strategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, part := range s.resource.Subresources {
		set.Insert(part.path())
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{s.version: set}
}

func (s *strategy[T]) PrepareForCreate(_ context.Context, obj runtime.Object) {
	if s.resource.Prepare != nil {
		var none T
		s.resource.Prepare(obj.(T), none)
	}
}

func (s *strategy[T]) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	for _, part := range s.resource.Subresources {
		part.Copy(old.(T), obj.(T))
	}
	if s.resource.Prepare != nil {
		s.resource.Prepare(obj.(T), old.(T))
	}
}

func (s *strategy[T]) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	errs := s.validateContent(obj.(T))
	if len(errs) == 0 && s.resource.ValidateAccess != nil {
		return s.resource.ValidateAccess(ctx, obj.(T))
	}
	return errs
}

func (s *strategy[T]) ValidateUpdate(ctx context.Context, obj, old runtime.Object) field.ErrorList {
	errs := apigroup.NewErrors(s.validateContent(obj.(T)), func() field.ErrorList { return s.validateContent(old.(T)) })
	if s.resource.ValidateUpdate != nil {
		errs = append(errs, s.resource.ValidateUpdate(obj.(T), old.(T))...)
	}
	if len(errs) == 0 && s.resource.ValidateAccess != nil && obj.(T).GetGeneration() != old.(T).GetGeneration() {
		return s.resource.ValidateAccess(ctx, obj.(T))
	}
	return errs
}

// validateContent leaves the rest of the metadata to the generic store.
func (s *strategy[T]) validateContent(obj T) field.ErrorList {
	var errs field.ErrorList
	path := field.NewPath("metadata")
	if prefix := obj.GetGenerateName(); prefix != "" {
		errs = apigroup.Invalid(path.Child("generateName"), prefix, s.resource.ValidName(prefix, true))
	}
	if name := obj.GetName(); name != "" {
		errs = append(errs, apigroup.Invalid(path.Child("name"), name, s.resource.ValidName(name, false))...)
	}
	if !s.resource.AnyFinalizer {
		errs = append(errs, QualifiedFinalizers(path.Child("finalizers"), obj.GetFinalizers())...)
	}
	if s.resource.Validate != nil {
		errs = append(errs, s.resource.Validate(obj)...)
	}
	return errs
}

// subresourceStrategy governs writes to one part of an object.
type subresourceStrategy[T Object] struct {
	*strategy[T]
	part Subresource[T]
}

func (subresourceStrategy[T]) AllowCreateOnUpdate(context.Context) bool { return false }

func (subresourceStrategy[T]) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string {
	return nil
}

func (s subresourceStrategy[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, name := range []string{"metadata", "spec", "status"} {
		if name != s.part.Field[0] {
			set.Insert(fieldpath.MakePathOrDie(name))
		}
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{s.version: set}
}

// PrepareForUpdate makes obj the stored object with the client's part.
func (s subresourceStrategy[T]) PrepareForUpdate(_ context.Context, obj, old runtime.Object) {
	sent, result := obj.(T), old.DeepCopyObject().(T)
	s.part.Copy(sent, result)
	result.SetManagedFields(sent.GetManagedFields())
	reflect.ValueOf(sent).Elem().Set(reflect.ValueOf(result).Elem())
}

func (s Subresource[T]) path() fieldpath.Path {
	var path fieldpath.Path
	for _, name := range s.Field {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	return path
}
