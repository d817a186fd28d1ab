package store

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// PathSegmentName is the ValidName of a resource whose names need only fit in a URL.
func PathSegmentName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

// QualifiedFinalizers checks that each finalizer is one of Kubernetes' own, or has a domain.
// An error has no index, so that it stays the same when another finalizer is removed.
func QualifiedFinalizers[T ~string](path *field.Path, finalizers []T) field.ErrorList {
	standard := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	var errs field.ErrorList
	for _, finalizer := range finalizers {
		if name := string(finalizer); !strings.Contains(name, "/") && !slices.Contains(standard, name) {
			errs = append(errs, field.Invalid(path, name, "must have a domain, as in example.com/"+name))
		}
	}
	return errs
}
