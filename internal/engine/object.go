package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
)

// object is an API object of any type, with only its metadata decoded. An unstructured
// object would round the large numbers in a raw field, and a write would store them so.
// Copies share their maps and slices, so an edit replaces those and never writes into them.
type object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// fields holds the top-level fields other than metadata.
	fields map[string]json.RawMessage
}

func (o *object) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &o.fields); err != nil {
		return err
	}
	return o.takeMetadata()
}

// takeMetadata decodes that one of the fields. It drops managedFields, which is often most of an object and which a write may leave out.
func (o *object) takeMetadata() error {
	encoded := o.fields["metadata"]
	if !bytes.HasPrefix(encoded, []byte("{")) {
		return errors.New("the object has no metadata")
	}
	delete(o.fields, "metadata")
	return utiljson.Unmarshal(encoded, &struct {
		*metav1.ObjectMeta
		ManagedFields json.RawMessage `json:"managedFields"`
	}{ObjectMeta: &o.ObjectMeta})
}

func parse(data []byte) (*object, error) {
	o := &object{}
	return o, o.UnmarshalJSON(data)
}

// encode writes labels and annotations even if there are none, so that a function can assign to them.
func (o *object) encode() []byte {
	meta := struct {
		*metav1.ObjectMeta
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	}{&o.ObjectMeta, map[string]string{}, map[string]string{}}
	maps.Copy(meta.Labels, o.Labels)
	maps.Copy(meta.Annotations, o.Annotations)
	top := map[string]any{"metadata": meta}
	for name, value := range o.fields {
		top[name] = value
	}
	data, _ := json.Marshal(top) // all of it was decoded from JSON
	return data
}

func (o *object) DeepCopyObject() runtime.Object {
	return &object{TypeMeta: o.TypeMeta, ObjectMeta: *o.DeepCopy(), fields: maps.Clone(o.fields)}
}

// content returns what a function gets: o without the pending state and the clean-up finalizers, which the engine owns.
func (o *object) content() *object {
	c := *o
	metadata.DeleteLabel(&c, initialization.Label)
	metadata.DeleteAnnotation(&c, initialization.Annotation)
	c.Finalizers = slices.DeleteFunc(slices.Clone(o.Finalizers), isCleanupFinalizer)
	return &c
}

func (o *object) addFinalizer(finalizer string) {
	if !slices.Contains(o.Finalizers, finalizer) {
		o.Finalizers = slices.Concat(o.Finalizers, []string{finalizer})
	}
}

func isCleanupFinalizer(finalizer string) bool {
	return strings.HasPrefix(finalizer, initialization.CleanupFinalizerPrefix)
}

// sameField reports whether a top-level field has one value in both objects, whatever the order of its keys.
func (o *object) sameField(other *object, name string) bool {
	decode := func(encoded []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // it fails only for a field that is absent
		return value
	}
	a, b := o.fields[name], other.fields[name]
	return bytes.Equal(a, b) || reflect.DeepEqual(decode(a), decode(b))
}

// skips reports whether the named step has timed out under Ignore, so that the object goes on without its work.
func (o *object) skips(name string) bool {
	state, _ := initialization.Read(o)
	return state != nil && (state.Expired && state.Head() == name ||
		slices.ContainsFunc(state.Done, func(step initialization.DoneStep) bool { return step.Skipped && step.Name == name }))
}
