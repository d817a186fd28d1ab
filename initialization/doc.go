// Package initialization describes an object that waits for initializers, and helps a controller answer.
//
// A pending object carries [Label], which holds the name of the initializer whose turn it is,
// and [Annotation], which holds its [State]. An initializer watches for its name in the label,
// edits the object, calls [Complete] or [Reject], and writes the object back.
//
// A check passes or rejects a create or an update, and edits nothing. An object that waits for one has a label that
// begins with [CheckLabelPrefix]; the answerer gets and posts an AdmissionReview at [ReviewSubresource].
// [ReadChange] tells what has become of an update, and [ReadRecords] who passed what is live.
//
// Package runner does all of that around a typed function.
package initialization
