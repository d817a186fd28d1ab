package core

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// validateImmutable checks an update of a config map or a secret. Kept says which fields of its content are unchanged.
func validateImmutable(immutable, wasImmutable *bool, kept map[string]bool) field.ErrorList {
	if !ptr.Deref(wasImmutable, false) {
		return nil
	}
	kept["immutable"] = ptr.Deref(immutable, false)
	return forbid("field is immutable when `immutable` is set", kept)
}

// forbid returns an error for each field that is not in order.
func forbid(why string, inOrder map[string]bool) field.ErrorList {
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(inOrder)) {
		if !inOrder[name] {
			errs = append(errs, field.Forbidden(field.NewPath(name), why))
		}
	}
	return errs
}
