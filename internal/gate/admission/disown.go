package admission

import (
	"bytes"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

// marksIn returns those of the fields that are marks.
func marksIn(fields *fieldpath.Set) *fieldpath.Set {
	marks := fieldpath.NewSet()
	fields.Iterate(func(path fieldpath.Path) {
		if len(path) == 3 && ptr.Deref(path[0].FieldName, "") == "metadata" && rules.IsMark(ptr.Deref(path[1].FieldName, ""), ptr.Deref(path[2].FieldName, "")) {
			marks.Insert(path.Copy())
		}
	})
	return marks
}

// disown takes the marks from any field manager that has just written them. If one kept
// them, the next initializer's apply would conflict, and its own next apply would remove them.
func disown(obj metav1.Object) error {
	entries := obj.GetManagedFields()
	kept := make([]metav1.ManagedFieldsEntry, 0, len(entries))
	changed := false
	for _, entry := range entries {
		if entry.FieldsV1 == nil || !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`vestibule.dev/`)) {
			kept = append(kept, entry)
			continue
		}
		var fields fieldpath.Set
		if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
			return fmt.Errorf("reading the fields of manager %q: %w", entry.Manager, err)
		}
		marks := marksIn(&fields)
		if marks.Empty() {
			kept = append(kept, entry)
			continue
		}
		changed = true
		rest := fields.Difference(marks)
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
