// Package initialization describes an object that waits for initializers, and helps a controller answer.
//
// A pending object carries [Label], which holds the name of the initializer whose turn it is,
// and [Annotation], which holds its [State]. An initializer watches for its name in the label,
// edits the object, calls [Complete] or [Reject], and writes the object back.
// Package runner does all of that around a typed function.
package initialization
