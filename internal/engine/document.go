package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fields is a JSON object whose values stay encoded.
type fields map[string]json.RawMessage

// document is an API object, opened just far enough to edit its metadata.
type document struct{ top, metadata fields }

func split(raw []byte) (document, error) {
	var doc document
	if err := json.Unmarshal(raw, &doc.top); err != nil {
		return doc, err
	}
	if err := json.Unmarshal(doc.top["metadata"], &doc.metadata); err != nil || doc.metadata == nil {
		return doc, errors.New("the object has no metadata")
	}
	delete(doc.top, "metadata")
	return doc, nil
}

func (d document) join() []byte {
	top := maps.Clone(d.top)
	top["metadata"] = d.metadata.encode()
	return top.encode()
}

func (d document) equal(other document) bool {
	same := func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }
	return maps.EqualFunc(d.top, other.top, same) && maps.EqualFunc(d.metadata, other.metadata, same)
}

// encode is json.Marshal without its scan of every value.
func (f fields) encode() []byte {
	size := len("{}")
	for key, value := range f {
		size += len(key) + len(`"":,`) + len(value)
	}
	out := append(make([]byte, 0, size), '{')
	for key, value := range f {
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, quote(key)...), ':'), value...)
	}
	return append(out, '}')
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string always encodes
	return quoted
}

func (f fields) setMap(key string, values map[string]string) {
	f[key], _ = json.Marshal(values) // strings always encode
}

// addToMap adds entries to the map of strings at key.
func (f fields) addToMap(key string, entries map[string]string) error {
	values := map[string]string{}
	if raw := f[key]; raw != nil && string(raw) != "null" {
		if err := json.Unmarshal(raw, &values); err != nil {
			return err
		}
	}
	maps.Copy(values, entries)
	f.setMap(key, values)
	return nil
}

// addToList adds to the list of strings at key the items that it lacks.
func (f fields) addToList(key string, items []string) (err error) {
	if len(items) == 0 {
		return nil
	}
	var values []string
	if raw := f[key]; raw != nil {
		if err := json.Unmarshal(raw, &values); err != nil {
			return err
		}
	}
	for _, item := range items {
		if !slices.Contains(values, item) {
			values = append(values, item)
		}
	}
	f[key], err = json.Marshal(values)
	return err
}

// compose returns the body of a write that replaces base, and no other version or object,
// with content and the labels, annotations and finalizers of extra. It keeps base's clean-up finalizers.
func compose(base *object, content []byte, extra *metav1.ObjectMeta) ([]byte, error) {
	doc, err := split(content)
	if err != nil {
		return nil, err
	}
	doc.metadata["uid"] = quote(string(base.UID))
	doc.metadata["resourceVersion"] = quote(base.ResourceVersion)
	err = errors.Join(
		doc.metadata.addToMap("labels", extra.Labels),
		doc.metadata.addToMap("annotations", extra.Annotations),
		doc.metadata.addToList("finalizers", slices.Concat(base.cleanupFinalizers(), extra.Finalizers)),
	)
	return doc.join(), err
}
