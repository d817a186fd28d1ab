package store

import "k8s.io/apimachinery/pkg/api/validate/content"

// PathSegmentName is the ValidName of a resource whose names need only fit in a URL.
func PathSegmentName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}
