package apigroup

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Column is a column that kubectl get prints for objects of type T.
type Column[T runtime.Object] struct {
	Name        string
	Description string
	// Wide leaves the column to -o wide.
	Wide bool
	Cell func(T) string
}

// Table is a rest.TableConvertor that prints its columns between an object's name and its age.
type Table[T runtime.Object] []Column[T]

// ConvertToTable prints an object or a list.
func (t Table[T]) ConvertToTable(_ context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	rows, err := metatable.MetaToTableRow(obj, func(obj runtime.Object, _ metav1.Object, name, age string) ([]any, error) {
		cells := []any{name}
		for _, column := range t {
			cells = append(cells, column.Cell(obj.(T)))
		}
		return append(cells, age), nil
	})
	if err != nil {
		return nil, err
	}
	table := &metav1.Table{Rows: rows}
	if list, err := meta.ListAccessor(obj); err == nil {
		table.ResourceVersion, table.Continue, table.RemainingItemCount = list.GetResourceVersion(), list.GetContinue(), list.GetRemainingItemCount()
	} else if single, err := meta.CommonAccessor(obj); err == nil {
		table.ResourceVersion = single.GetResourceVersion()
	}
	if options, _ := options.(*metav1.TableOptions); options == nil || !options.NoHeaders {
		table.ColumnDefinitions = t.definitions()
	}
	return table, nil
}

func (t Table[T]) definitions() []metav1.TableColumnDefinition {
	definitions := []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name", Description: "The object's name."}}
	for _, column := range t {
		definition := metav1.TableColumnDefinition{Name: column.Name, Type: "string", Description: column.Description}
		if column.Wide {
			definition.Priority = 1
		}
		definitions = append(definitions, definition)
	}
	return append(definitions, metav1.TableColumnDefinition{Name: "Age", Type: "string", Description: "The time since the object was created."})
}
