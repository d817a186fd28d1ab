package guarded

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

// A document is an object as JSON has it.
type document = map[string]any

// setBySubresource is the field of a spec that is not guarded by default, since only a subresource that cannot wait changes it.
var setBySubresource = map[schema.GroupResource]string{corev1.Resource("namespaces"): "finalizers", corev1.Resource("pods"): "nodeName"}

// guardedBy returns the part of an object that a check with the fields guards.
func guardedBy(fields [][]string, resource schema.GroupResource, whole document) document {
	part := document{}
	for _, path := range fields {
		if v, found, _ := unstructured.NestedFieldNoCopy(whole, path...); found {
			part[strings.Join(path, ".")] = v
		}
	}
	if fields != nil {
		return part
	}
	maps.Copy(part, whole)
	maps.DeleteFunc(part, func(name string, _ any) bool { return !isContent(name) })
	if spec, ok := part["spec"].(document); ok && setBySubresource[resource] != "" {
		spec = maps.Clone(spec)
		delete(spec, setBySubresource[resource])
		part["spec"] = spec
	}
	return part
}

// isContent reports whether a top-level field, by its name in JSON or in Go, is guarded by default.
func isContent(name string) bool {
	return name != "apiVersion" && name != "kind" && name != "metadata" && name != "status"
}

// SameContent reports whether two objects of one type are alike in all that is guarded by default.
// Like sameAt, it is quick, and may say no of two that JSON would not tell apart.
func SameContent(a, b runtime.Object) bool {
	if custom, ok := a.(runtime.Unstructured); ok {
		other, ok := b.(runtime.Unstructured)
		return ok && reflect.DeepEqual(guardedBy(nil, schema.GroupResource{}, custom.UnstructuredContent()), guardedBy(nil, schema.GroupResource{}, other.UnstructuredContent()))
	}
	x, y := reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()
	for i := range x.NumField() {
		switch field := x.Type().Field(i); {
		case field.Name == "TypeMeta" || field.Name == "ObjectMeta" || field.Name == "Status" || !field.IsExported():
		case !reflect.DeepEqual(x.Field(i).Addr().Interface(), y.Field(i).Addr().Interface()):
			return false
		}
	}
	return true
}

// sameAt reports whether two objects of one version are alike at the path.
func sameAt(a, b runtime.Object, path []string) bool {
	if custom, ok := a.(runtime.Unstructured); ok {
		x, inA, _ := unstructured.NestedFieldNoCopy(custom.UnstructuredContent(), path...)
		y, inB, _ := unstructured.NestedFieldNoCopy(b.(runtime.Unstructured).UnstructuredContent(), path...)
		return inA == inB && reflect.DeepEqual(x, y)
	}
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	for _, name := range path { // Where it cannot go on, the parents are compared.
		parentX, parentY := reflect.Indirect(x), reflect.Indirect(y)
		if parentX.Kind() != reflect.Struct || parentY.Kind() != reflect.Struct {
			break
		}
		field, ok := value.TypeReflectEntryOf(parentX.Type()).Fields()[name]
		if !ok {
			break
		}
		x, y = field.GetFrom(parentX), field.GetFrom(parentY)
	}
	if x.CanAddr() && y.CanAddr() { // Interface would copy a struct.
		x, y = x.Addr(), y.Addr()
	}
	return reflect.DeepEqual(x.Interface(), y.Interface())
}

// diff returns the fields in which two documents differ. A list counts as one value.
func diff(a, b document) rules.Paths {
	paths := rules.Paths{}
	for name, x := range a {
		y, found := b[name]
		mapX, isMapX := x.(document)
		mapY, isMapY := y.(document)
		if isMapX && isMapY {
			if below := diff(mapX, mapY); len(below) > 0 {
				paths[name] = below
			}
		} else if !found || !reflect.DeepEqual(x, y) {
			paths[name] = nil
		}
	}
	for name, y := range b {
		if _, found := a[name]; !found {
			// A new map stands for its fields, so that what others put in it meanwhile stays.
			below, _ := y.(document)
			paths[name] = diff(nil, below)
		}
	}
	return paths
}

// firstCommon returns a field that both sets have, with dots between its names, or "".
func firstCommon(a, b rules.Paths) string {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		other, found := b[name]
		if found && (len(a[name]) == 0 || len(other) == 0) {
			return name
		}
		if below := firstCommon(a[name], other); below != "" {
			return name + "." + below
		}
	}
	return ""
}

// Rebase makes of a live object what a staged change would, given the object as that left it. Both are in the change's version.
// Every guarded field has the value for which the checks were opened, so that no reviewer passes one thing and sees another.
func Rebase(c rules.Content, staged, live *unstructured.Unstructured) {
	paths := rules.Paths{}
	maps.Copy(paths, c.Paths)
	if c.Unguarded {
		for _, d := range []document{staged.Object, live.Object} {
			for name := range d {
				if isContent(name) {
					paths[name] = nil
				}
			}
		}
	}
	overlay(paths, staged.Object, live.Object)
	live.SetGeneration(max(staged.GetGeneration(), live.GetGeneration()))
}

// include adds a field to a set.
func include(paths rules.Paths, path []string) {
	below, found := paths[path[0]]
	switch {
	case len(path) == 1:
		paths[path[0]] = nil
	case !found:
		paths[path[0]] = rules.Paths{}
		include(paths[path[0]], path[1:])
	case len(below) > 0:
		include(below, path[1:])
	}
}

// overlay gives onto the values that from has at the paths.
func overlay(paths rules.Paths, from, onto document) {
	for name, below := range paths {
		v, found := from[name]
		source, isMap := v.(document)
		target, hasMap := onto[name].(document)
		switch {
		case len(below) > 0 && hasMap && (isMap || !found):
			overlay(below, source, target)
		case !found:
			delete(onto, name)
		default:
			onto[name] = v
		}
	}
}
