package apigroup

import (
	"slices"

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

// Unique checks that each value is set, well formed and listed once.
func Unique(path *field.Path, values []string, check func(string) []string) field.ErrorList {
	var errs field.ErrorList
	seen := sets.New[string]()
	for i, value := range values {
		errs = append(errs, UniqueName(path.Index(i), value, seen, check)...)
	}
	return errs
}

// NewErrors returns those errors of an update that the stored object does not have too.
// An object that was stored under looser rules can then still be mended, and lose its finalizers.
func NewErrors(errs field.ErrorList, ofStored func() field.ErrorList) field.ErrorList {
	if len(errs) == 0 {
		return nil
	}
	known := sets.New[string]()
	for _, err := range ofStored() {
		known.Insert(err.Error())
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return known.Has(err.Error()) })
}
