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

// Marks are the labels and annotations that only the server writes. The zero value is none.
type Marks struct {
	// Label is the pending label. Annotation holds a pending object's state, or a live one's [Staged].
	Label, Annotation       string
	HasLabel, HasAnnotation bool
	// Waits lists the keys of the other labels, in order and with spaces between.
	Waits string
	// Staged and Checked are the annotations of those names.
	Staged, Checked string
}

// MarksOf returns the marks that obj has.
func MarksOf(obj metav1.Object) Marks {
	var m Marks
	m.Label, m.HasLabel = metadata.Label(obj, initialization.Label)
	m.Annotation, m.HasAnnotation = metadata.Annotation(obj, initialization.Annotation)
	m.Staged, _ = metadata.Annotation(obj, initialization.Staged)
	m.Checked, _ = metadata.Annotation(obj, initialization.Checked)
	m.Waits = strings.Join(waitLabelsOf(obj), " ")
	return m
}

// IsWaitLabel reports whether a label says that a change is staged, a check is open, or a pending object is counted.
func IsWaitLabel(key string) bool {
	return key == initialization.Staged || key == initialization.CountedLabel || strings.HasPrefix(key, initialization.CheckLabelPrefix)
}

// IsMark reports whether a key among an object's "labels" or "annotations" is a mark.
func IsMark(among, key string) bool {
	if among == "labels" {
		return key == initialization.Label || IsWaitLabel(key)
	}
	return among == "annotations" && (key == initialization.Annotation || key == initialization.Staged || key == initialization.Checked)
}

func waitLabelsOf(obj metav1.Object) (keys []string) {
	for key := range metadata.LabelKeys(obj) {
		if IsWaitLabel(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// waitLabels returns Marks.Waits for the open checks and the other keys.
func waitLabels(checks []initialization.Check, keys ...string) string {
	for _, c := range checks {
		if isOpen(c) {
			keys = append(keys, initialization.CheckLabelPrefix+c.Name)
		}
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

// Conceals reports whether obj holds a [Staged], which no client may read.
func Conceals(obj metav1.Object) bool {
	text, _ := metadata.Annotation(obj, initialization.Annotation)
	return strings.HasPrefix(text, hiddenPrefix) && !initialization.IsPending(obj)
}

// Visible returns the marks as clients and admission see them.
func (m Marks) Visible() Marks {
	if !m.HasLabel && strings.HasPrefix(m.Annotation, hiddenPrefix) {
		m.Annotation, m.HasAnnotation = "", false
	}
	return m
}

// WithChecksOf returns m, with the marks of checks that other has.
func (m Marks) WithChecksOf(other Marks) Marks {
	m.Waits, m.Staged, m.Checked = other.Waits, other.Staged, other.Checked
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
	marks := Marks{Label: s.Head(), Annotation: string(text), HasLabel: true, HasAnnotation: true}
	if s.Result == nil && s.Counted {
		marks.Waits = waitLabels(s.Checks, initialization.CountedLabel)
	} else if s.Result == nil {
		marks.Waits = waitLabels(s.Checks)
	}
	return marks, err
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
	stampAnnotation(obj, initialization.Staged, m.Staged)
	stampAnnotation(obj, initialization.Checked, m.Checked)
	waits := strings.Fields(m.Waits)
	for _, key := range waitLabelsOf(obj) {
		if !slices.Contains(waits, key) {
			metadata.DeleteLabel(obj, key)
		}
	}
	for _, key := range waits {
		metadata.SetLabel(obj, key, "true")
	}
}

func stampAnnotation(obj metav1.Object, key, text string) {
	if text == "" {
		metadata.DeleteAnnotation(obj, key)
	} else {
		metadata.SetAnnotation(obj, key, text)
	}
}

// StampForValidation is Stamp, but leaves the annotations off where they would take the object past the
// limit on annotations. Storage stamps the marks again, so they do not count toward that limit.
func (m Marks) StampForValidation(obj metav1.Object) {
	if m.Stamp(obj); m != (Marks{}) && validation.ValidateAnnotationsSize(obj.GetAnnotations()) != nil {
		Marks{Label: m.Label, HasLabel: m.HasLabel, Waits: m.Waits}.Stamp(obj)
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
