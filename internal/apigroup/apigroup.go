// Package apigroup prepares API groups for a generic API server.
package apigroup

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	endpointsopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"

	"github.com/vestibule/vestibule/internal/openapi"
)

// New returns the group that serves storage, which is keyed by version and then by resource.
//
// Protobuf is offered only if the types have it. Clients that prefer it,
// such as the namespace controller, fail when it is offered and then cannot be encoded.
func New(scheme *runtime.Scheme, group string, storage map[string]map[string]rest.Storage) *server.APIGroupInfo {
	// Handlers look for options and discovery types in the nameless group.
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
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

// SetOpenAPI makes a server publish OpenAPI v2 and v3 for the types in schemes.
// The definitions may refer to apimachinery's types and those of core/v1 without defining them.
func SetOpenAPI(c *server.Config, title string, schemes []*runtime.Scheme, definitions ...common.GetOpenAPIDefinitions) {
	all := func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		merged := openapi.GetOpenAPIDefinitions(ref)
		for _, get := range definitions {
			maps.Copy(merged, get(ref))
		}
		return merged
	}
	// A type that doubles as its own internal version must not be published as such.
	external := runtime.NewScheme()
	for _, scheme := range schemes {
		for kind := range scheme.AllKnownTypes() {
			if obj, err := scheme.New(kind); err == nil && kind.Version != runtime.APIVersionInternal {
				external.AddKnownTypeWithName(kind, obj)
			}
		}
	}
	namer := endpointsopenapi.NewDefinitionNamer(external)
	c.OpenAPIConfig = server.DefaultOpenAPIConfig(all, namer)
	c.OpenAPIV3Config = server.DefaultOpenAPIV3Config(all, namer)
	c.OpenAPIConfig.Info.Title, c.OpenAPIV3Config.Info.Title = title, title
}
