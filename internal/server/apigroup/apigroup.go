// Package apigroup prepares API groups for a generic API server.
package apigroup

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
)

// New returns the group that serves storage, which is keyed by version and then by resource.
//
// Protobuf is offered only if the types have it. Clients that prefer it,
// such as the namespace controller, fail when it is offered and then cannot be encoded.
func New(scheme *runtime.Scheme, group string, storage map[string]map[string]rest.Storage) *server.APIGroupInfo {
	info := server.NewDefaultAPIGroupInfo(group, scheme, runtime.NewParameterCodec(scheme), serializer.NewCodecFactory(scheme))
	info.VersionedResourcesStorageMap = storage
	if !HasProtobuf(scheme, group) {
		info.NegotiatedSerializer = withoutProtobuf{info.NegotiatedSerializer}
	}
	return &info
}

// HasProtobuf reports whether every external type of a group can be encoded as protobuf.
func HasProtobuf(scheme *runtime.Scheme, group string) bool {
	for kind := range scheme.AllKnownTypes() {
		if kind.Group != group || kind.Version == runtime.APIVersionInternal {
			continue
		}
		obj, _ := scheme.New(kind)
		_, isResource := obj.(metav1.Object)
		// TypeMeta and ObjectMeta both have Marshal, so a type that embeds the two inherits neither's.
		if _, marshals := obj.(interface{ Marshal() ([]byte, error) }); isResource && !marshals {
			return false
		}
	}
	return true
}

type withoutProtobuf struct{ runtime.NegotiatedSerializer }

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
}
