package storage

import (
	"bytes"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

// markKeeper is the codec of one version of a custom resource. It carries the marks past
// the resource's conversion webhook, which is free to replace labels and annotations.
type markKeeper struct {
	runtime.Codec
	// stored reads and writes the stored form, without conversion.
	stored runtime.Codec
}

func (k markKeeper) Encode(object runtime.Object, w io.Writer) error {
	data, err := runtime.Encode(k.Codec, object)
	if err != nil {
		return err
	}
	if custom, ok := object.(*unstructured.Unstructured); ok && mayDiffer(custom, data) {
		converted := &unstructured.Unstructured{}
		if err := runtime.DecodeInto(k.stored, data, converted); err != nil {
			return err
		}
		if marks := rules.MarksOf(custom); marks != rules.MarksOf(converted) {
			marks.Stamp(converted)
			return k.stored.Encode(converted, w)
		}
	}
	_, err = w.Write(data)
	return err
}

func (k markKeeper) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := k.Codec.Decode(data, defaults, into)
	if custom, ok := object.(*unstructured.Unstructured); ok && err == nil && mayDiffer(custom, data) {
		stored := &unstructured.Unstructured{}
		if err := runtime.DecodeInto(k.stored, data, stored); err != nil {
			return nil, nil, err
		}
		rules.MarksOf(stored).Stamp(custom)
	}
	return object, kind, err
}

// mayDiffer rules out, without parsing, the stored forms that have no marks to lose or were not converted.
func mayDiffer(custom *unstructured.Unstructured, data []byte) bool {
	return (rules.MarksOf(custom) != rules.Marks{} || bytes.Contains(data, []byte("vestibule.dev/"))) &&
		!bytes.HasPrefix(data, []byte(`{"apiVersion":"`+custom.GetAPIVersion()+`"`))
}
