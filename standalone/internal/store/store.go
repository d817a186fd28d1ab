// Package store builds storage for the types of k8s.io/api from short declarations.
//
// Each type is both version v1 and its own internal version, so nothing is ever converted.
package store

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage"

	"github.com/vestibule/vestibule/internal/server/apigroup"
)

// Object is a pointer to a stored type.
type Object = apigroup.Object

// Resource declares a stored resource. Every function is optional.
type Resource[T Object] struct {
	Name       string
	ShortNames []string
	Categories []string
	Namespaced bool
	// Object and List are empty values of the resource's types.
	Object T
	List   runtime.Object

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// NeedsResourceVersion refuses a PUT that does not say which version it replaces.
	NeedsResourceVersion bool
	// ReturnsDeleted answers a DELETE with the object, and not with a Status.
	ReturnsDeleted bool
	// AnyFinalizer allows finalizers without a domain.
	AnyFinalizer bool

	// ValidName checks the object's name. The default asks for a DNS subdomain.
	ValidName apivalidation.ValidateNameFunc
	Default   func(T)
	// Prepare sets what clients may not. Old is nil for a create.
	Prepare func(obj, old T)
	// Authorize may refuse a write because of who makes it. Old is nil for a create.
	Authorize func(ctx context.Context, obj, old T) error
	// Validate checks each write, and ValidateUpdate what an update may not change.
	// An update is not refused for an error that Validate finds in the stored object too.
	Validate       func(T) field.ErrorList
	ValidateUpdate func(obj, old T) field.ErrorList
	// ValidateAccess checks that the writer may use what a valid object refers to.
	// It is called for a create, and for an update in which Prepare has raised the generation.
	ValidateAccess func(context.Context, T) field.ErrorList
	// Warnings returns what the writer of a valid object should know.
	Warnings func(context.Context, T) []string

	// Fields returns what field selectors can select on, besides name and namespace.
	Fields func(T) fields.Set
	// Columns are the name and the time of creation by default.
	Columns rest.TableConvertor

	Subresources []Subresource[T]
	// Customize may change the completed store, and returns what is served in its place.
	Customize func(*REST) rest.Storage
}

// Subresource declares a part of an object that is written at a path of its own.
type Subresource[T Object] struct {
	Name string
	// Field is the path of the part.
	Field []string
	// Copy copies the part.
	Copy func(from, to T)
}

// Declaration is something that a Group serves.
type Declaration interface {
	// AddToScheme registers the types.
	AddToScheme(*runtime.Scheme, schema.GroupVersion)
	// AddStorage adds the storage for each path to paths.
	AddStorage(paths map[string]rest.Storage, scheme *runtime.Scheme, version schema.GroupVersion, getter generic.RESTOptionsGetter) error
}

// Group is an API group with a single version.
type Group struct {
	Version   schema.GroupVersion
	Resources []Declaration
}

// REST is the storage of a Resource.
type REST struct {
	*registry.Store
	shortNames, categories []string
}

// ShortNames implements rest.ShortNamesProvider.
func (r *REST) ShortNames() []string { return r.shortNames }

// Categories implements rest.CategoriesProvider.
func (r *REST) Categories() []string { return r.categories }

// Register adds types to a scheme, as version and as the internal version.
func Register(scheme *runtime.Scheme, version schema.GroupVersion, types ...runtime.Object) {
	scheme.AddKnownTypes(version, types...)
	scheme.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}, types...)
}

// AddToScheme implements Declaration.
func (r Resource[T]) AddToScheme(scheme *runtime.Scheme, version schema.GroupVersion) {
	Register(scheme, version, r.Object, r.List)
	if r.Default != nil {
		scheme.AddTypeDefaultingFunc(r.Object, func(obj any) { r.Default(obj.(T)) })
	}
	if r.Fields != nil {
		selectable := r.Fields(r.Object)
		_ = scheme.AddFieldLabelConversionFunc(version.WithKind(r.kind()), func(label, value string) (string, string, error) { // It cannot fail.
			if selectable.Has(label) {
				return label, value, nil
			}
			if label == "metadata.namespace" && !r.Namespaced {
				return "", "", fmt.Errorf("field label not supported: %s", label)
			}
			return runtime.DefaultMetaV1FieldSelectorConversion(label, value)
		})
	}
}

// AddStorage implements Declaration.
func (r Resource[T]) AddStorage(paths map[string]rest.Storage, scheme *runtime.Scheme, version schema.GroupVersion, getter generic.RESTOptionsGetter) error {
	main := newStrategy(r, scheme, version)
	store := &registry.Store{
		NewFunc:                   r.Object.DeepCopyObject,
		NewListFunc:               r.List.DeepCopyObject,
		DefaultQualifiedResource:  version.WithResource(r.Name).GroupResource(),
		SingularQualifiedResource: version.WithResource(strings.ToLower(r.kind())).GroupResource(),
		TableConvertor:            r.Columns,
		CreateStrategy:            main,
		UpdateStrategy:            main,
		DeleteStrategy:            main,
		ResetFieldsStrategy:       main,
		ReturnDeletedObject:       r.ReturnsDeleted,
	}
	if r.Columns == nil {
		store.TableConvertor = rest.NewDefaultTableConvertor(store.DefaultQualifiedResource)
	}
	if r.Authorize != nil {
		finish := func(context.Context, bool) {}
		store.BeginCreate = func(ctx context.Context, obj runtime.Object, _ *metav1.CreateOptions) (registry.FinishFunc, error) {
			var none T
			return finish, r.Authorize(ctx, obj.(T), none)
		}
		store.BeginUpdate = func(ctx context.Context, obj, old runtime.Object, _ *metav1.UpdateOptions) (registry.FinishFunc, error) {
			return finish, r.Authorize(ctx, obj.(T), old.(T))
		}
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: getter, AttrFunc: r.attributes()}); err != nil {
		return err
	}
	served := &REST{store, r.ShortNames, r.Categories}
	paths[r.Name] = served
	if r.Customize != nil {
		paths[r.Name] = r.Customize(served)
	}
	for _, part := range r.Subresources {
		paths[r.Name+"/"+part.Name] = apigroup.Subresource(store, subresourceStrategy[T]{main, part})
	}
	return nil
}

func (r Resource[T]) kind() string { return reflect.TypeFor[T]().Elem().Name() }

// attributes returns nil where the store's default will do.
func (r Resource[T]) attributes() storage.AttrFunc {
	if r.Fields == nil {
		return nil
	}
	return func(obj runtime.Object) (labels.Set, fields.Set, error) {
		typed := obj.(T)
		set := r.Fields(typed)
		set["metadata.name"], set["metadata.namespace"] = typed.GetName(), typed.GetNamespace()
		return typed.GetLabels(), set, nil
	}
}

// Default gives an optional field a value if it has none.
func Default[T any](optional **T, value T) {
	if *optional == nil {
		*optional = &value
	}
}
