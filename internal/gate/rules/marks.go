package rules

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
)

// Marks are the pending label and the state annotation of one object. The zero value is neither.
type Marks struct {
	Label, Annotation       string
	HasLabel, HasAnnotation bool
}

// MarksOf returns the marks that obj has.
func MarksOf(obj metav1.Object) Marks {
	var m Marks
	m.Label, m.HasLabel = metadata.Label(obj, initialization.Label)
	m.Annotation, m.HasAnnotation = metadata.Annotation(obj, initialization.Annotation)
	return m
}

// marksFor returns the marks that store s in the object, and none if no step is pending.
func (o Object) marksFor(s *initialization.State) (Marks, error) {
	if s.Head() == "" {
		return Marks{}, nil
	}
	text, err := json.Marshal(s)
	if err == nil && o.State != nil {
		text, err = keepUnknown(o.Marks.Annotation, o.State, text)
	}
	return Marks{Label: s.Head(), Annotation: string(text), HasLabel: true, HasAnnotation: true}, err
}

// Stamp gives obj exactly these marks.
func (m Marks) Stamp(obj metav1.Object) {
	if m.HasLabel {
		metadata.SetLabel(obj, initialization.Label, m.Label)
	} else {
		metadata.DeleteLabel(obj, initialization.Label)
	}
	if m.HasAnnotation {
		metadata.SetAnnotation(obj, initialization.Annotation, m.Annotation)
	} else {
		metadata.DeleteAnnotation(obj, initialization.Annotation)
	}
}

// StampForValidation is Stamp, but leaves the annotation off where it would take the object past the
// limit on annotations. Storage stamps the marks again, so the state does not count toward that limit.
func (m Marks) StampForValidation(obj metav1.Object) {
	if m.Stamp(obj); m.HasAnnotation && validation.ValidateAnnotationsSize(obj.GetAnnotations()) != nil {
		metadata.DeleteAnnotation(obj, initialization.Annotation)
	}
}

// IsCleanUp reports whether a finalizer is one that holds an object only until its reveal.
func IsCleanUp(finalizer string) bool {
	return strings.HasPrefix(finalizer, initialization.CleanupFinalizerPrefix)
}

// DropCleanUp removes those finalizers from obj.
func DropCleanUp(obj metav1.Object) {
	if finalizers := obj.GetFinalizers(); slices.ContainsFunc(finalizers, IsCleanUp) {
		obj.SetFinalizers(withoutFinalizers(finalizers, IsCleanUp))
	}
}

// withoutFinalizers returns nil for none, since a custom resource would keep an empty list.
func withoutFinalizers(finalizers []string, drop func(string) bool) []string {
	return append([]string(nil), slices.DeleteFunc(slices.Clone(finalizers), drop)...)
}
