package openapi

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	extensionsopenapi "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
)

// Definitions returns the sample's own definitions, and those of its scale subresource as custom resources have them.
func Definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	definitions, upstream := GetOpenAPIDefinitions(ref), extensionsopenapi.GetOpenAPIDefinitions(ref)
	for _, name := range []string{
		autoscalingv1.Scale{}.OpenAPIModelName(), autoscalingv1.ScaleSpec{}.OpenAPIModelName(), autoscalingv1.ScaleStatus{}.OpenAPIModelName(),
	} {
		definitions[name] = upstream[name]
	}
	return definitions
}
