package admission

import (
	"bytes"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vestibule/vestibule/initialization"
)

var markFields = fieldpath.NewSet(
	fieldpath.MakePathOrDie("metadata", "annotations", initialization.Annotation),
	fieldpath.MakePathOrDie("metadata", "labels", initialization.Label),
)

// disown takes the marks from any field manager that has just written them. If one kept
// them, the next initializer's apply would conflict, and its own next apply would remove them.
func disown(obj metav1.Object) error {
	entries := obj.GetManagedFields()
	kept := make([]metav1.ManagedFieldsEntry, 0, len(entries))
	changed := false
	for _, entry := range entries {
		if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:vestibule.dev/`)) {
			kept = append(kept, entry)
			continue
		}
		var fields fieldpath.Set
		if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
			return fmt.Errorf("reading the fields of manager %q: %w", entry.Manager, err)
		}
		changed = true
		rest := fields.Difference(markFields)
		if rest.Empty() {
			continue
		}
		raw, err := rest.ToJSON()
		if err != nil {
			return err
		}
		entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
		kept = append(kept, entry)
	}
	if changed {
		obj.SetManagedFields(kept)
	}
	return nil
}
