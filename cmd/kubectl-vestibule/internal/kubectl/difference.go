package kubectl

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// operation is one of a JSON patch. A merge patch could neither set a null nor test a value.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// difference returns the patch from one object to another. A list is one value, as it is to a check, and integers stay exact.
func difference(from, to *unstructured.Unstructured) []operation {
	return differenceAt("", from.Object, to.Object)
}

func differenceAt(parent string, from, to map[string]any) (patch []operation) {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		if _, kept := to[name]; !kept {
			patch = append(patch, operation{Op: "remove", Path: parent + "/" + pointerEscaper.Replace(name)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(to)) {
		path := parent + "/" + pointerEscaper.Replace(name)
		old, had := from[name]
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := to[name].(map[string]any)
		if wasMap && isMap {
			patch = append(patch, differenceAt(path, oldMap, newMap)...)
		} else if !had || !reflect.DeepEqual(old, to[name]) {
			patch = append(patch, operation{"add", path, to[name]})
		}
	}
	return patch
}

// asScale turns the patch that a write to /scale made of an object into one of its Scale.
// Only the server knows which field holds the replicas, but it is the one that changes.
func asScale(patch []operation) ([]operation, error) {
	if len(patch) == 1 {
		value := patch[0].Value
		for parent, ok := value.(map[string]any); ok && len(parent) == 1; parent, ok = value.(map[string]any) {
			value = slices.Collect(maps.Values(parent))[0]
		}
		if replicas, ok := value.(int64); ok || patch[0].Op == "remove" { // A zero may be omitted.
			return []operation{{"add", "/spec/replicas", replicas}}, nil
		}
	}
	return nil, errors.New("it was sent to /scale, but differs from the live object in more than the replicas")
}

// ifAt makes a patch fail unless the object has the resource version. The server
// would let a stale one in the object pass, if only a staged change had moved since.
func ifAt(resourceVersion string, patch ...operation) []operation {
	return append([]operation{{"test", "/metadata/resourceVersion", resourceVersion}}, patch...)
}
