// Package runner makes an initializer or a check of a typed function.
//
// [New] names the function and its resource. [Run] runs it in a program of its
// own; options.AdmissionOptions.AddInitializer compiles it into a server. The
// runner watches for the initializer's turn, and stores its edits and its answer
// in one write.
//
// A function may be called more than once for one object: after an error, when
// someone else edits the object meanwhile, and by each copy of the program. Only
// one call's result is stored. Whatever it does outside the object must bear
// repeating; [Request.UID] is a good key for that.
//
// [NewCheck], [RunChecks] and options.AdmissionOptions.AddCheck are the same for a
// check, whose function gets the old and the new object, and edits neither.
package runner
