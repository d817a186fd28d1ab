package workload

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	public "github.com/vestibule/vestibule/plugin/workload"
)

// Shape is what an embedder declares.
type Shape = public.Shape

var (
	resourcePattern = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
	pathPattern     = regexp.MustCompile(`^\.?[\w-]+(\.[\w-]+)*$`)
)

func validate(s Shape) error {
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
	isClaim bool
	shape   Shape
}

func layoutOf(s Shape) *layout {
	l := &layout{claims: parsePath(s.ClaimTemplates), replicas: parsePath(s.Replicas), shape: s}
	if template := parsePath(s.PodTemplate); template != nil {
		l.meta, l.pod = template.child("metadata"), template.child("spec")
	} else {
		l.meta, l.pod = path{"metadata"}, parsePath(s.PodSpec)
	}
	l.podField, l.claimsField = l.pod.field(), l.claims.field()
	return l
}
