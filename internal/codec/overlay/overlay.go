// Package overlay carries an edit that was made through a Go type over to the
// JSON document that the type was decoded from, which may hold fields that the
// type lacks and lack fields that the type always writes.
package overlay

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Edit decodes document into a T, lets edit change it, and returns the
// document with those changes and no others. An error from edit is returned
// as it is.
func Edit[T any](document []byte, edit func(*T) error) ([]byte, error) {
	obj := new(T)
	if err := utiljson.Unmarshal(document, obj); err != nil {
		return nil, err
	}
	return Track(document, obj, func() error { return edit(obj) })
}

// Track is Edit for an object that the caller has already decoded from
// document, and that edit changes in place.
func Track[P any](document []byte, obj P, edit func() error) ([]byte, error) {
	before, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	if err := edit(); err != nil {
		return nil, err
	}
	after, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	if bytes.Equal(before, after) {
		return document, nil
	}
	var values [3]any
	for i, data := range [][]byte{document, before, after} {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			return nil, err
		}
	}
	return json.Marshal(merge(values[0], values[1], values[2]))
}

// merge applies to original whatever changed from before to after.
func merge(original, before, after any) any {
	if reflect.DeepEqual(before, after) {
		return original
	}
	switch after := after.(type) {
	case map[string]any:
		original, _ := original.(map[string]any)
		before, _ := before.(map[string]any)
		return Merge(original, before, after)
	case []any:
		original, _ := original.([]any)
		before, _ := before.([]any)
		return mergeList(original, before, after)
	}
	return after
}

// Merge returns original with the changes that lead from before to after, where before is
// original as a Go type sees it. It changes none of them, and shares their unchanged parts.
func Merge(original, before, after map[string]any) map[string]any {
	merged := make(map[string]any, len(original))
	maps.Copy(merged, original)
	for key := range before {
		if _, kept := after[key]; !kept {
			delete(merged, key)
		}
	}
	for key, value := range after {
		previous, existed := before[key]
		switch {
		case !existed && value == nil:
			merged[key] = nil
		case !reflect.DeepEqual(previous, value):
			merged[key] = merge(original[key], previous, value)
		}
	}
	return merged
}

func mergeList(original, before, after []any) []any {
	if len(original) != len(before) || reflect.DeepEqual(original, before) {
		return after
	}
	merged := make([]any, len(after))
	for i, source := range pair(before, after) {
		if source == unpaired {
			merged[i] = after[i]
		} else {
			merged[i] = merge(original[source], before[source], after[i])
		}
	}
	return merged
}
