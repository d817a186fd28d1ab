// Package workload reads and edits the pod spec and the claims of any type that has a declared shape.
package workload

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	public "github.com/vestibule/vestibule/plugin/workload"
)

var (
	pods   = schema.GroupResource{Resource: "pods"}
	claims = schema.GroupResource{Resource: "persistentvolumeclaims"}

	podLayout = layoutOf(public.Typed(Shape{PodSpec: "spec"}, func(pod *corev1.Pod) public.Parts {
		return public.Parts{PodSpec: &pod.Spec}
	}))
	claimLayout = &layout{isClaim: true}
)

// Set holds the shapes that a server knows. Every Set, even a nil one, knows
// core Pods and PersistentVolumeClaims. It is safe for concurrent use.
type Set struct {
	layouts  map[schema.GroupVersionResource]*layout
	declared []schema.GroupResource
}

// NewSet checks the shapes and returns them as a Set.
func NewSet(shapes ...Shape) (*Set, error) {
	s := &Set{layouts: map[schema.GroupVersionResource]*layout{}}
	for _, shape := range shapes {
		key := schema.GroupVersionResource{Group: shape.Group, Version: shape.Version, Resource: shape.Resource}
		resource := key.GroupResource()
		if err := validate(shape); err != nil {
			return nil, fmt.Errorf("workload %q: %w", resource, err)
		}
		if s.layouts[key] != nil || resource == pods || resource == claims {
			return nil, fmt.Errorf("workload %q is already declared", resource)
		}
		s.layouts[key] = layoutOf(shape)
		if !slices.Contains(s.declared, resource) {
			s.declared = append(s.declared, resource)
		}
	}
	return s, nil
}

// Resources lists pods, persistentvolumeclaims and then the declared resources.
func (s *Set) Resources() []schema.GroupResource {
	resources := []schema.GroupResource{pods, claims}
	if s != nil {
		resources = append(resources, s.declared...)
	}
	return resources
}

// Declared is Resources without pods and persistentvolumeclaims.
func (s *Set) Declared() []schema.GroupResource { return s.Resources()[2:] }

// HasPod reports whether the resource's objects can hold a pod spec.
func (s *Set) HasPod(resource schema.GroupVersionResource) bool {
	l := s.layout(resource)
	return l != nil && l.pod != nil
}

// HasClaims reports whether the resource's objects are claims, or can hold claim templates.
func (s *Set) HasClaims(resource schema.GroupVersionResource) bool {
	l := s.layout(resource)
	return l != nil && (l.isClaim || l.claims != nil)
}

func (s *Set) layout(resource schema.GroupVersionResource) *layout {
	switch {
	case resource.GroupResource() == pods:
		return podLayout
	case resource.GroupResource() == claims:
		return claimLayout
	case s == nil:
		return nil
	}
	if l := s.layouts[resource]; l != nil {
		return l
	}
	resource.Version = ""
	return s.layouts[resource]
}

// WantsSet is implemented by a plugin that works on pod specs or claims.
type WantsSet interface {
	SetWorkloads(*Set)
}

var _ admission.PluginInitializer = (*Set)(nil)

// Initialize hands the set to a plugin that implements [WantsSet]. It makes a
// Set an [admission.PluginInitializer].
func (s *Set) Initialize(plugin admission.Interface) {
	if wants, ok := plugin.(WantsSet); ok {
		wants.SetWorkloads(s)
	}
}
