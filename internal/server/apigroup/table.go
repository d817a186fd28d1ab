package apigroup

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

const nameColumn = "Name"

// Object is a pointer to a stored type.
type Object interface {
	runtime.Object
	metav1.Object
}

// Column is a column that kubectl get prints for objects of type T.
type Column[T Object] struct {
	Name        string
	Description string
	// Wide leaves the column to -o wide.
	Wide bool
	// One of Cell, Count and Flag is set.
	Cell  func(T) string
	Count func(T) int
	Flag  func(T) bool
}

// NameColumn prints an object's name.
func NameColumn[T Object]() Column[T] {
	return Column[T]{Name: nameColumn, Description: "The object's name.", Cell: T.GetName}
}

// Table is a rest.TableConvertor that prints its columns between an object's name and its age. The wide ones come last.
type Table[T Object] []Column[T]

// ConvertToTable prints an object or a list.
func (t Table[T]) ConvertToTable(ctx context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	narrow := Columns[T]{NameColumn[T]()}
	wide := Columns[T]{{Name: "Age", Description: "The time since the object was created.", Cell: func(obj T) string {
		return metatable.ConvertToHumanReadableDateType(obj.GetCreationTimestamp())
	}}}
	for _, column := range t {
		if column.Wide {
			wide = append(wide, column)
		} else {
			narrow = append(narrow, column)
		}
	}
	return slices.Concat(narrow, wide).ConvertToTable(ctx, obj, options)
}

// Columns is a rest.TableConvertor that prints just these columns.
type Columns[T Object] []Column[T]

// ConvertToTable prints an object or a list.
func (c Columns[T]) ConvertToTable(_ context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	rows, err := metatable.MetaToTableRow(obj, func(obj runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		cells := make([]any, len(c))
		for i, column := range c {
			switch {
			case column.Count != nil:
				cells[i] = int64(column.Count(obj.(T)))
			case column.Flag != nil:
				cells[i] = column.Flag(obj.(T))
			default:
				cells[i] = column.Cell(obj.(T))
			}
		}
		return cells, nil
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
		for _, column := range c {
			table.ColumnDefinitions = append(table.ColumnDefinitions, column.definition())
		}
	}
	return table, nil
}

func (c Column[T]) definition() metav1.TableColumnDefinition {
	definition := metav1.TableColumnDefinition{Name: c.Name, Type: "string", Description: c.Description}
	if c.Count != nil {
		definition.Type = "integer"
	}
	if c.Flag != nil {
		definition.Type = "boolean"
	}
	if c.Name == nameColumn {
		definition.Format = "name"
	}
	if c.Wide {
		definition.Priority = 1
	}
	return definition
}
