package apigroup

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Invalid turns the messages of one of apimachinery's Is functions into errors of a field.
func Invalid[T any](path *field.Path, value T, messages []string) field.ErrorList {
	var errs field.ErrorList
	for _, message := range messages {
		errs = append(errs, field.Invalid(path, value, message))
	}
	return errs
}

// OneOf checks that a field has one of the supported values. A nil value is missing.
func OneOf[T ~string](path *field.Path, value *T, supported ...T) field.ErrorList {
	switch {
	case value == nil:
		return field.ErrorList{field.Required(path, "")}
	case !slices.Contains(supported, *value):
		return field.ErrorList{field.NotSupported(path, *value, supported)}
	}
	return nil
}

// UniqueName checks that a name is set, well formed and not yet in seen, and adds it.
func UniqueName(path *field.Path, name string, seen sets.Set[string], check func(string) []string) field.ErrorList {
	switch {
	case name == "":
		return field.ErrorList{field.Required(path, "")}
	case seen.Has(name):
		return field.ErrorList{field.Duplicate(path, name)}
	}
	seen.Insert(name)
	return Invalid(path, name, check(name))
}

// Quantities checks that each resource has a well-formed name and is not negative.
func Quantities(path *field.Path, list corev1.ResourceList) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(list)) {
		path := path.Key(string(name))
		errs = append(errs, Invalid(path, name, content.IsLabelKey(string(name)))...)
		if quantity := list[name]; quantity.Sign() < 0 {
			errs = append(errs, field.Invalid(path, quantity.String(), "must not be negative"))
		}
	}
	return errs
}
