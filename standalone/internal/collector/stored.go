package collector

import (
	"bytes"
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	cbor "k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apiserver/pkg/storage/value"
)

// How a stored value begins.
var (
	encryptedPrefix = []byte("k8s:enc:")
	protobufPrefix  = []byte("k8s\x00")
	cborPrefix      = []byte("\xd9\xd9\xf7")
	jsonPrefix      = []byte("{")
)

// decode reads the metadata of a stored object of any type. It returns nil for a value that is no object.
func (r *Record) decode(ctx context.Context, key string, data []byte) (o *object, err error) {
	if bytes.HasPrefix(data, encryptedPrefix) {
		if data, err = r.decrypt(ctx, key, data); err != nil {
			return nil, err
		}
	}
	var stored metav1.PartialObjectMetadata
	switch {
	case bytes.HasPrefix(data, protobufPrefix):
		var envelope runtime.Unknown
		if err = envelope.Unmarshal(data[len(protobufPrefix):]); err == nil {
			err = stored.Unmarshal(envelope.Raw)
			stored.APIVersion, stored.Kind = envelope.APIVersion, envelope.Kind
		}
	case bytes.HasPrefix(data, cborPrefix):
		var content map[string]any
		if err = cbor.Unmarshal(data, &content); err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &stored)
		}
	case bytes.HasPrefix(data, jsonPrefix):
		err = json.Unmarshal(data, &stored)
	}
	if err != nil || stored.UID == "" {
		return nil, err
	}
	kind := stored.GroupVersionKind()
	return newObject(&resource{GroupVersionResource: kind.GroupVersion().WithResource(""), kind: kind.Kind}, &stored), nil
}

// decrypt tries both readings of the key, which begins with a core resource, or with a group and a resource.
func (r *Record) decrypt(ctx context.Context, key string, data []byte) ([]byte, error) {
	if r.transformers == nil {
		return nil, errors.New("it is encrypted, and there is no --encryption-provider-config")
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(key, r.prefix), "/")
	second, _, _ := strings.Cut(rest, "/")
	var errs []error
	for _, resource := range []schema.GroupResource{{Group: first, Resource: second}, {Resource: first}} {
		plain, _, err := r.transformers.TransformerForResource(resource).TransformFromStorage(ctx, data, value.DefaultContext(key))
		if err == nil {
			return plain, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}
