// Package workload tells the admission plugins where a type keeps its pod
// spec, claim templates and replica count.
//
// Declare a [Shape] once, and every plugin that works on Pods or
// PersistentVolumeClaims works on that type too. Field paths are enough for a
// custom resource; a Go type also needs an accessor, added with [Typed]. Core
// Pods and claims need no declaration.
package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Shape says where the objects of one resource keep their pod spec, claim
// templates and replica count. Paths are dotted JSON field names, such as
// "spec.template". They locate the fields of unstructured objects, and name
// offending fields in denials.
type Shape struct {
	// Group is the resource's API group.
	Group string `json:"group,omitempty"`
	// Version limits the shape to one version. A shape without one covers the rest.
	Version string `json:"version,omitempty"`
	// Resource is the plural, lower-case name, such as "workloads".
	Resource string `json:"resource"`

	// PodTemplate is the path of a PodTemplateSpec.
	PodTemplate string `json:"podTemplate,omitempty"`
	// PodSpec is the path of a bare PodSpec, for a type without a template. The
	// object's own labels and annotations then count as the pod's.
	PodSpec string `json:"podSpec,omitempty"`
	// ClaimTemplates is the path of a list of PersistentVolumeClaims.
	ClaimTemplates string `json:"claimTemplates,omitempty"`
	// Replicas is the path of the replica count. An absent count means one.
	Replicas string `json:"replicas,omitempty"`

	accessors []func(runtime.Object) (Parts, bool)
}

// Parts points into an object. Plugins edit the object through it.
type Parts struct {
	// PodTemplate is the field at [Shape.PodTemplate].
	PodTemplate *corev1.PodTemplateSpec
	// PodSpec is the field at [Shape.PodSpec].
	PodSpec *corev1.PodSpec
	// ClaimTemplates is the object's own slice at [Shape.ClaimTemplates], not a copy.
	ClaimTemplates []corev1.PersistentVolumeClaim
	// Replicas is the field at [Shape.Replicas].
	Replicas *int32
}

// Typed returns the shape with an accessor for the Go type T. Admission sees a
// resource's internal version if it has one, so that is the type to give.
func Typed[T runtime.Object](shape Shape, parts func(T) Parts) Shape {
	shape.accessors = append(slices.Clip(shape.accessors), func(obj runtime.Object) (Parts, bool) {
		typed, ok := obj.(T)
		if !ok {
			return Parts{}, false
		}
		return parts(typed), true
	})
	return shape
}

// PartsOf points into obj, if [Typed] gave the shape an accessor for its Go type.
func (s Shape) PartsOf(obj runtime.Object) (Parts, bool) {
	for _, access := range s.accessors {
		if parts, ok := access(obj); ok {
			return parts, true
		}
	}
	return Parts{}, false
}
