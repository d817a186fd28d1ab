package apigroup

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	endpointsopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/vestibule/vestibule/internal/server/openapi"
)

// SetOpenAPI makes a server publish OpenAPI v2 and v3 for the types in schemes.
// The definitions may refer to apimachinery's types and those of core/v1 without defining them.
func SetOpenAPI(c *server.Config, title string, schemes []*runtime.Scheme, definitions ...common.GetOpenAPIDefinitions) {
	all := func(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
		merged := openapi.GetOpenAPIDefinitions(ref)
		for _, get := range definitions {
			for name, definition := range get(func(name string) spec.Ref { return ref(modelName(name)) }) {
				for i, dependency := range definition.Dependencies {
					definition.Dependencies[i] = modelName(dependency)
				}
				merged[modelName(name)] = definition
			}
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

// modelName gives one of Kubernetes' types the name that it is defined by.
// openapi-gen calls a type by its Go path if the type's package was not among its inputs.
func modelName(name string) string {
	if strings.HasPrefix(name, "k8s.io/api/") || strings.HasPrefix(name, "k8s.io/apimachinery/") {
		return util.ToRESTFriendlyName(name)
	}
	return name
}
