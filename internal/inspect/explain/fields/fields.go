// Package fields compares objects field by field, under paths that people can read.
package fields

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
)

// Field is a scalar, or an empty object or list.
type Field struct {
	// Shape is the field's path without list indexes, which shift.
	Shape string
	// Value is JSON.
	Value string
}

// Set holds an object's fields by path, such as spec.containers[name=web].args[0].
// It leaves out managedFields and the pending state, which are the server's bookkeeping.
type Set struct {
	Fields  map[string]Field
	parents sets.Set[string]
	// parentOf leads from each path to the one above it, and from the topmost to "".
	parentOf map[string]string
}

// Snapshot returns the object under admission as JSON, in the version of the request.
func Snapshot(a admission.Attributes, o admission.ObjectInterfaces) ([]byte, error) {
	var versioned runtime.Object
	if obj := a.GetObject(); obj != nil {
		var err error
		if versioned, err = admission.ConvertToGVK(obj, a.GetKind(), o); err != nil {
			return nil, err
		}
	}
	return json.Marshal(versioned)
}

// Of returns the fields of a JSON object. Anything else has none.
func Of(document []byte) Set {
	s := Set{Fields: map[string]Field{}, parents: sets.New[string](), parentOf: map[string]string{}}
	var object map[string]any
	if utiljson.Unmarshal(document, &object) == nil {
		for key, value := range object {
			s.add("", key, key, value)
		}
	}
	return s
}

func (s Set) add(parent, path, shape string, value any) {
	if path == "metadata.managedFields" || path == `metadata.annotations["`+initialization.Annotation+`"]` {
		return
	}
	s.parentOf[path] = parent
	object, _ := value.(map[string]any)
	list, _ := value.([]any)
	if len(object)+len(list) == 0 {
		encoded, _ := json.Marshal(value) // value was decoded from JSON
		s.Fields[path] = Field{Shape: shape, Value: string(encoded)}
		return
	}
	s.parents.Insert(path)
	for key, child := range object {
		segment := "." + key
		if !word.MatchString(key) {
			segment = "[" + strconv.Quote(key) + "]"
		}
		s.add(path, path+segment, shape+segment, child)
	}
	names := itemNames(list)
	for i, child := range list {
		if names == nil {
			s.add(path, fmt.Sprintf("%s[%d]", path, i), shape+"[]", child)
		} else {
			s.add(path, path+"[name="+names[i]+"]", shape+"[name="+names[i]+"]", child)
		}
	}
}

var word = regexp.MustCompile(`^[\w-]+$`)

// itemNames returns nil unless every item has a name of its own.
func itemNames(list []any) (names []string) {
	for _, item := range list {
		object, _ := item.(map[string]any)
		name, _ := object["name"].(string)
		if name == "" {
			return nil
		}
		if !word.MatchString(name) {
			name = strconv.Quote(name)
		}
		names = append(names, name)
	}
	if sets.New(names...).Len() < len(names) {
		return nil
	}
	return names
}

// Changed returns, sorted, the paths of the fields that were added, removed or
// changed. An empty parent that was filled, or the reverse, is not one of them.
func Changed(before, after Set) (paths []string) {
	for path := range sets.KeySet(before.Fields).Union(sets.KeySet(after.Fields)) {
		from, to := before.Fields[path].Value, after.Fields[path].Value
		filled := (before.parents.Has(path) || after.parents.Has(path)) && slices.Contains([]string{"{}", "[]", "null"}, from+to)
		if from != to && !filled {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Outline is Changed, but has one path for several fields that came or went together with their parent.
func Outline(before, after Set) (paths []string) {
	byRoot := map[string][]string{}
	for _, path := range Changed(before, after) {
		with, without := after, before
		if _, ok := after.Fields[path]; !ok {
			with, without = before, after
		}
		root := path
		for parent := with.parentOf[root]; parent != "" && !without.parents.Has(parent); parent = with.parentOf[root] {
			root = parent
		}
		byRoot[root] = append(byRoot[root], path)
	}
	for root, leaves := range byRoot {
		if len(leaves) == 1 {
			root = leaves[0]
		}
		paths = append(paths, root)
	}
	slices.Sort(paths)
	return paths
}
