// Package admit turns a few typed lines into an admission plugin or an
// admission webhook.
//
// [Mutate] and [Validate] make an [Admitter] of a function. For more control,
// implement [Mutator] or [Validator], embedding [DefaultMutator] or
// [DefaultValidator]. [Plugin] runs admitters inside an API server, and
// [Handler] serves the same admitters to any Kubernetes cluster.
//
// Either way, an admitter gets its own copy of the object, in the version that
// its [Resource] names. An API status error, such as one from
// apierrors.NewInvalid, keeps its code; any other error is a 403. A panic is a
// 500. Each names the plugin or webhook.
//
// A mutator may be called more than once for one object: after a webhook has
// changed it, and, in a server with initializers, as a create once more before
// the object is revealed. It must leave alone what it has already done.
package admit
