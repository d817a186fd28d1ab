package configuration

import (
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/kube"
)

// spares reports whether a rule leaves an object alone, so that a cluster can start and heal. No rule keeps an administrator from removing a rule.
func (s *Store) spares(rule admissionregistrationv1.Rule, resource schema.GroupResource, namespace, name string) bool {
	return s.cluster && (resource == v1alpha1.InitializerConfigurations.GroupResource() ||
		!slices.Contains(rule.Resources, resource.Resource) && kube.IsVital(resource, namespace, name))
}

// CannotWait reports whether a write goes by the last configuration that was known, because a cluster needs it in order to read the next.
func (s *Store) CannotWait(resource schema.GroupResource, namespace, name string) bool {
	return s.cluster && (s.IsLost() && kube.IsVital(resource, namespace, name) ||
		resource.Resource == "customresourcedefinitions" && name == v1alpha1.InitializerConfigurations.GroupResource().String())
}
