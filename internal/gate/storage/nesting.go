package storage

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// maxNesting is how many levels of maps and lists a write may store. JSON decoders stop at 10,000, which a
// request can stay under while its object does not: managed fields, lists and watch events each add levels.
const maxNesting = 1000

// shallow is storage that refuses an object for nesting too deeply.
type shallow struct{ storage.Interface }

func (s shallow) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	if levels := nesting(object); levels > maxNesting {
		return tooDeep(levels)
	}
	return s.Interface.Create(ctx, key, object, out, ttl)
}

func (s shallow) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, tryUpdate storage.UpdateFunc, cached runtime.Object,
) error {
	return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, func(existing runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
		object, ttl, err := tryUpdate(existing, response)
		if err != nil {
			return nil, nil, err
		}
		// An object that is past the limit already must still be able to lose its finalizers.
		if levels := nesting(object); levels > maxNesting && levels > nesting(existing) {
			return nil, nil, tooDeep(levels)
		}
		return object, ttl, nil
	}, cached)
}

func tooDeep(levels int) error {
	return apierrors.NewBadRequest(fmt.Sprintf(
		"the object has %d levels of nested maps and lists, and the limit is %d, with metadata.managedFields counted; flatten it, or store the deep part as a string",
		levels, maxNesting))
}

// nesting returns the depth of the object's JSON form, without making that. An inlined struct counts as a level.
func nesting(object runtime.Object) int {
	if u, ok := object.(runtime.Unstructured); ok {
		return untypedNesting(u.UnstructuredContent())
	}
	return typedNesting(reflect.ValueOf(object))
}

func untypedNesting(value any) (levels int) {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			levels = max(levels, untypedNesting(member))
		}
	case []any:
		for _, item := range value {
			levels = max(levels, untypedNesting(item))
		}
	default:
		return 0
	}
	return levels + 1
}

func typedNesting(v reflect.Value) (levels int) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return typedNesting(v.Elem())
	case reflect.Map:
		for members := v.MapRange(); members.Next(); {
			levels = max(levels, typedNesting(members.Value()))
		}
	case reflect.Slice:
		if isBytes(v) {
			return 0
		}
		for i := range v.Len() {
			levels = max(levels, typedNesting(v.Index(i)))
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[metav1.FieldsV1]() {
			fields, _ := reflect.TypeAssert[metav1.FieldsV1](v)
			return jsonNesting(fields.GetRawBytes())
		}
		for i := range v.NumField() {
			switch field := v.Field(i); {
			case !field.CanInterface():
			case isBytes(field) && field.Len() > 0 && v.Type().Field(i).Name == "Raw": // As in a RawExtension.
				return jsonNesting(field.Bytes())
			default:
				levels = max(levels, typedNesting(field))
			}
		}
	default:
		return 0
	}
	return levels + 1
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}
