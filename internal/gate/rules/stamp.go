package rules

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/metadata"
)

// Marks are the label and the annotation of one object. The zero value is neither.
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

// MarksFor returns the marks that store s, and none if no step is pending.
func MarksFor(s *initialization.State) (Marks, error) {
	if s.Head() == "" {
		return Marks{}, nil
	}
	text, err := json.Marshal(s)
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

// Visible returns the marks that a write may leave on an object that is not pending. That is none,
// but for an annotation that the object had before its server adopted this library.
func Visible(stored, sent Marks) Marks {
	if stored.HasAnnotation && sent.HasAnnotation && stored.Annotation == sent.Annotation {
		return Marks{Annotation: stored.Annotation, HasAnnotation: true}
	}
	return Marks{}
}
