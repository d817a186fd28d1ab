package workload

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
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

var (
	resourcePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
	pathPattern     = regexp.MustCompile(`^\.?[\w-]+(\.[\w-]+)*$`)
)

func (s Shape) validate() error {
	switch {
	case !resourcePattern.MatchString(s.Resource):
		return errors.New(`resource must be a plural, lower-case name without its group, such as "workloads"`)
	case strings.Contains(s.Group, "/"):
		return errors.New("group must not include a version")
	case strings.Contains(s.Group+s.Version, "*"):
		return errors.New("group and version take no wildcard; leave version out to cover them all")
	case s.PodTemplate != "" && s.PodSpec != "":
		return errors.New("set podTemplate or podSpec, not both")
	case s.PodTemplate == "" && s.PodSpec == "" && s.ClaimTemplates == "":
		return errors.New("set podTemplate, podSpec or claimTemplates")
	}
	for _, p := range [][2]string{{"podTemplate", s.PodTemplate}, {"podSpec", s.PodSpec}, {"claimTemplates", s.ClaimTemplates}, {"replicas", s.Replicas}} {
		if p[1] != "" && !pathPattern.MatchString(p[1]) {
			return fmt.Errorf(`%s: %q is not a path of field names, such as "spec.template"`, p[0], p[1])
		}
	}
	return nil
}

// path is a parsed field path. It is nil for a part that the type lacks.
type path []string

func parsePath(dotted string) path {
	if dotted == "" {
		return nil
	}
	return strings.Split(strings.TrimPrefix(dotted, "."), ".")
}

func (p path) child(name string) path { return append(slices.Clip(p), name) }

func (p path) field() *field.Path {
	if len(p) == 0 {
		return nil
	}
	return field.NewPath(p[0], p[1:]...)
}

// layout is a Shape with its paths parsed.
type layout struct {
	meta, pod, claims, replicas path
	podField, claimsField       *field.Path
	// isClaim is set for the one resource whose objects are themselves claims.
	isClaim   bool
	accessors []func(runtime.Object) (Parts, bool)
}

func (s Shape) layout() *layout {
	l := &layout{claims: parsePath(s.ClaimTemplates), replicas: parsePath(s.Replicas), accessors: s.accessors}
	if template := parsePath(s.PodTemplate); template != nil {
		l.meta, l.pod = template.child("metadata"), template.child("spec")
	} else {
		l.meta, l.pod = path{"metadata"}, parsePath(s.PodSpec)
	}
	l.podField, l.claimsField = l.pod.field(), l.claims.field()
	return l
}
