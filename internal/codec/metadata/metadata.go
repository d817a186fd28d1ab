// Package metadata reads and writes single labels and annotations.
// An unstructured object's accessors copy the whole map, which is too costly for every request.
package metadata

import (
	"iter"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Label returns one label of obj, and whether it is set.
func Label(obj metav1.Object, key string) (string, bool) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return lookUp(u, "labels", key)
	}
	value, found := obj.GetLabels()[key]
	return value, found
}

// Annotation returns one annotation of obj, and whether it is set.
func Annotation(obj metav1.Object, key string) (string, bool) {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		return lookUp(u, "annotations", key)
	}
	value, found := obj.GetAnnotations()[key]
	return value, found
}

func lookUp(u *unstructured.Unstructured, field, key string) (string, bool) {
	meta, _ := u.Object["metadata"].(map[string]any)
	values, _ := meta[field].(map[string]any)
	value, found := values[key]
	text, _ := value.(string)
	return text, found
}

// The setters never write into the map that they find: after a conversion or
// a subresource's PrepareForUpdate, it may be shared with another object.

// SetLabel sets one label of obj.
func SetLabel(obj metav1.Object, key, value string) {
	if old, found := Label(obj, key); !found || old != value {
		obj.SetLabels(with(obj.GetLabels(), key, value))
	}
}

// SetAnnotation sets one annotation of obj.
func SetAnnotation(obj metav1.Object, key, value string) {
	if old, found := Annotation(obj, key); !found || old != value {
		obj.SetAnnotations(with(obj.GetAnnotations(), key, value))
	}
}

// DeleteLabel removes one label of obj, and reports whether it was set.
func DeleteLabel(obj metav1.Object, key string) bool {
	_, found := Label(obj, key)
	if found {
		obj.SetLabels(without(obj.GetLabels(), key))
	}
	return found
}

// DeleteAnnotation removes one annotation of obj, and reports whether it was set.
func DeleteAnnotation(obj metav1.Object, key string) bool {
	_, found := Annotation(obj, key)
	if found {
		obj.SetAnnotations(without(obj.GetAnnotations(), key))
	}
	return found
}

func with(old map[string]string, key, value string) map[string]string {
	values := make(map[string]string, len(old)+1)
	maps.Copy(values, old)
	values[key] = value
	return values
}

func without(old map[string]string, key string) map[string]string {
	if len(old) <= 1 {
		return nil
	}
	values := maps.Clone(old)
	delete(values, key)
	return values
}

// LabelKeys yields the keys of obj's labels, in no order.
func LabelKeys(obj metav1.Object) iter.Seq[string] {
	if u, ok := obj.(*unstructured.Unstructured); ok {
		meta, _ := u.Object["metadata"].(map[string]any)
		labels, _ := meta["labels"].(map[string]any)
		return maps.Keys(labels)
	}
	return maps.Keys(obj.GetLabels())
}
