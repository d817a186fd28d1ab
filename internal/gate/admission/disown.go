package admission

import (
	"bytes"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// managesMarks reports whether a manager has a mark. It spares each write of a checked custom resource
// the cost of GetManagedFields, which encodes every entry as JSON.
func managesMarks(obj *unstructured.Unstructured) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "managedFields")
	entries, _ := field.([]any)
	for _, item := range entries {
		entry, _ := item.(map[string]any)
		for _, among := range []string{"labels", "annotations"} {
			field, _, _ := unstructured.NestedFieldNoCopy(entry, "fieldsV1", "f:metadata", "f:"+among)
			keys, _ := field.(map[string]any)
			for key := range keys {
				if rules.IsMark(among, strings.TrimPrefix(key, "f:")) {
					return true
				}
			}
		}
	}
	return false
}

// disown takes the marks from any field manager that has just written them. If one kept
// them, the next initializer's apply would conflict, and its own next apply would remove them.
func disown(obj metav1.Object) error {
	if custom, ok := obj.(*unstructured.Unstructured); ok && !managesMarks(custom) {
		return nil
	}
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
