package tracker

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"
)

// Converts reports whether the backend is for a version of a custom resource other than the stored one.
// Its reads and writes may then need a webhook, and they drop the fields that its version lacks.
func (b *Backend) Converts() bool { return b.converts }

func converts(b *Backend) bool {
	custom, ok := b.New().(runtime.Unstructured)
	if !ok {
		return false
	}
	// Only the codec knows the stored version, and only its identifier tells.
	var codec struct {
		Version string `json:"encodeGV"`
	}
	return json.Unmarshal([]byte(b.Codec.Identifier()), &codec) == nil && codec.Version != "" &&
		codec.Version != custom.GetObjectKind().GroupVersionKind().GroupVersion().String()
}

// Kind returns that of a custom resource's backend, or else the one in which objects are stored.
func (b *Backend) Kind() schema.GroupVersionKind {
	b.kindOnce.Do(func() {
		blank := b.New()
		if _, custom := blank.(runtime.Unstructured); custom {
			b.kind = blank.GetObjectKind().GroupVersionKind()
		} else if data, err := runtime.Encode(b.Codec, blank); err == nil {
			if _, kind, err := b.Codec.Decode(data, nil, b.New()); err == nil {
				b.kind = *kind
			}
		}
	})
	return b.kind
}

// Decode returns the object that has a stored form.
func (b *Backend) Decode(data []byte) (runtime.Object, error) {
	object := b.New()
	return object, runtime.DecodeInto(b.Codec, data, object)
}

// BackendFor returns the backend whose objects a request in the version has, or nil. A built-in type has one for all versions.
func (t *Tracker) BackendFor(resource schema.GroupVersionResource) *Backend {
	r := t.resource(resource.GroupResource())
	if r == nil {
		return nil
	}
	for _, b := range slices.Backward(*r.all.Load()) {
		if !b.custom || b.Kind().Version == resource.Version {
			return b
		}
	}
	return nil
}

// Has reports whether the resource has the version and, in that, a field at the path.
func (t *Tracker) Has(resource schema.GroupResource, version string, path []string) bool {
	b := t.BackendFor(resource.WithVersion(version))
	if b == nil {
		return false
	}
	key := version + "." + strings.Join(path, ".")
	has, known := b.fields.Load(key)
	if !known {
		has = b.probe(version, path)
		b.fields.Store(key, has)
	}
	return has == true
}

// probe asks the codec, which knows the schema of built-in types and custom resources alike, and drops what that lacks.
// A field exists if each of its parents takes a map, and a value for it is either kept or refused.
func (b *Backend) probe(version string, path []string) bool {
	decode := func(path []string, value any) (runtime.Object, error) {
		document := map[string]any{"apiVersion": schema.GroupVersion{Group: b.Resource.Group, Version: version}.String(), "kind": b.Kind().Kind, "metadata": map[string]any{}}
		if len(path) > 0 {
			if err := unstructured.SetNestedField(document, value, path...); err != nil {
				return nil, err
			}
		}
		data, _ := json.Marshal(document)           // It has only maps and strings.
		if len(path) > 0 && path[0] == "metadata" { // A custom resource's codec drops metadata of the wrong type.
			object := &metav1.PartialObjectMetadata{}
			return object, kjson.UnmarshalCaseSensitivePreserveInts(data, object)
		}
		object, _, err := b.Plain.Decode(data, nil, b.New())
		return object, err
	}
	without, err := decode(path[:max(len(path)-1, 0)], map[string]any{})
	if err != nil || len(path) == 0 {
		return err == nil
	}
	with, err := decode(path, "probe")
	return err != nil || !reflect.DeepEqual(with, without)
}
