package storage

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/codec/metadata"
)

const (
	// maxReadableNesting is a JSON decoder's limit, less the four levels around an object in a watch of tables.
	maxReadableNesting = 10000 - 4
	// managedFieldsNesting is the number of levels around a manager's fields.
	managedFieldsNesting = 4

	truncatedAnnotation = "vestibule.dev/truncated"
)

// storedCodec decodes stored objects that would otherwise break every list or watch of their resource.
type storedCodec struct{ runtime.Codec }

func (c storedCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if into == nil && c.Codec == unstructured.UnstructuredJSONScheme {
		into = &unstructured.Unstructured{} // Left to guess, it takes an object with the field items for a list.
	}
	if len(data) <= 2*(maxReadableNesting-managedFieldsNesting) {
		return c.Codec.Decode(data, defaults, into)
	}

	isJSON := data[0] == '{'
	cut := isJSON && jsonNesting(data) > maxReadableNesting
	if cut {
		data = truncate(data, maxNesting)
	}
	object, kind, err := c.Codec.Decode(data, defaults, into)
	if err != nil {
		return object, kind, err
	}
	switch obj, _ := meta.Accessor(object); {
	case obj == nil:
	case cut:
		metadata.SetAnnotation(obj, truncatedAnnotation, "the stored object is nested too deeply to be read, so its deepest levels are left out")
	case !isJSON:
		obj.SetManagedFields(slices.DeleteFunc(obj.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.FieldsV1 != nil && managedFieldsNesting+jsonNesting(entry.FieldsV1.GetRawBytes()) > maxReadableNesting
		}))
	}
	return object, kind, nil
}

// brackets yields the offset of each bracket in JSON text, and the level of the map or list that it opens or closes.
func brackets(data []byte) iter.Seq2[int, int] {
	return func(yield func(offset, level int) bool) {
		level, quoted := 0, false
		for i := 0; i < len(data); i++ {
			switch c := data[i]; {
			case c == '"':
				quoted = !quoted
			case c == '\\':
				i++
			case quoted:
			case c == '{' || c == '[':
				if level++; !yield(i, level) {
					return
				}
			case c == '}' || c == ']':
				if !yield(i, level) {
					return
				}
				level--
			}
		}
	}
}

func jsonNesting(data []byte) (levels int) {
	for _, level := range brackets(data) {
		levels = max(levels, level)
	}
	return levels
}

// truncate empties the maps and lists at a level of JSON text.
func truncate(data []byte, last int) []byte {
	var kept []byte
	from := 0
	for offset, level := range brackets(data) {
		switch {
		case level != last:
		case data[offset] == '{' || data[offset] == '[':
			kept, from = append(kept, data[from:offset+1]...), len(data)
		default:
			from = offset
		}
	}
	return append(kept, data[from:]...)
}
