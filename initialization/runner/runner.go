package runner

import (
	"context"
	"errors"
	"reflect"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/codec/overlay"
	"github.com/vestibule/vestibule/internal/engine"
)

// Func is the business logic of an initializer. T is any type that the object's
// JSON decodes into: an API type, unstructured.Unstructured, or a struct with
// only the fields of interest. Fields that T lacks are kept.
//
// Returning nil stores the edits to obj and finishes the step. An error from
// [Reject] fails the object. Any other error, or a panic, drops the edits, shows
// as the step's progress, and is retried with backoff.
//
// ctx ends at the step's deadline, when the object is deleted, when another copy
// has answered, and when the runner stops. obj comes without the pending label
// and annotation, clean-up finalizers and managedFields.
//
// Where status is a subresource, an edit of it is stored just before the rest, and
// needs the verb update on that subresource. A repeated call may find it there.
type Func[T any] func(ctx context.Context, req *Request, obj *T) error

// Request says which object a [Func] has, and whose it is.
type Request struct {
	// Namespace is empty for a cluster-scoped object.
	Namespace string
	Name      string
	UID       types.UID
	// Creator is the user who created the object, as the server recorded it.
	Creator authenticationv1.UserInfo

	progress func(string)
}

// Progress shows message to whoever asks what the object waits for. It does not
// block: of messages in quick succession only the last is written, and none once
// the function has returned. In a clean-up, or in a Request that a test made, it
// does nothing.
func (r *Request) Progress(message string) {
	if r.progress != nil {
		r.progress(message)
	}
}

// Reject returns the error with which a [Func] fails the object for good, or a [CheckFunc] refuses
// the write. The sender gets reason: from an initializer with its own code if it is an API error, and otherwise as a 403.
func Reject(reason error) error {
	if reason == nil {
		reason = errors.New("no reason was given")
	}
	return &engine.Rejection{Reason: reason}
}

// IsRejection reports whether err is, or wraps, an error from [Reject]. It is for testing a [Func].
func IsRejection(err error) bool {
	_, rejected := errors.AsType[*engine.Rejection](err)
	return rejected
}

// Initializer is a function, with the step and the resource that it is for.
type Initializer engine.Initializer

// New returns the initializer that takes the named step for one resource. It gets every
// object in resource's version, whichever version that was created in. To serve several
// resources, make one for each under the same name.
func New[T any](name string, resource schema.GroupVersionResource, initialize Func[T], options ...Option) *Initializer {
	spec := engine.Spec{Name: name, Resource: resource, Initialize: untyped(initialize), Direct: direct(initialize), Concurrency: engine.DefaultConcurrency}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&spec)
		}
	}
	return (*Initializer)(engine.Seal(spec))
}

// Option changes how an initializer runs.
type Option struct{ apply func(*engine.Spec) }

// WithConcurrency limits how many objects an initializer works on at once. The default is 1,000.
func WithConcurrency(limit int) Option {
	return Option{func(spec *engine.Spec) { spec.Concurrency = limit }}
}

// WithCleanUp calls cleanUp for an object whose step began, but that is not revealed with the
// step's work: it fails or is deleted, in this step or a later one, or the step is skipped.
//
// The work may be whole, half done or not begun, and obj may lack the initializer's edits, so
// find what to undo by [Request.UID]. cleanUp's own edits are dropped. It may be called more
// than once, and an error is retried for 5 minutes.
func WithCleanUp[T any](cleanUp Func[T]) Option {
	return Option{func(spec *engine.Spec) { spec.CleanUp = untyped(cleanUp) }}
}

// WithHandOver leaves a revealed object to the operator that owns finalizer. The write that
// finishes the step adds it, so the object is never visible without it. If the object is never
// revealed, the runner removes it after the clean-up. It needs [WithCleanUp].
func WithHandOver(finalizer string) Option {
	return Option{func(spec *engine.Spec) { spec.HandOver = &finalizer }}
}

// Run runs the initializers until ctx ends, and returns nil once their functions have returned.
// It returns an error only for bad arguments: it waits out a server that is down, that refuses
// it or that does not serve a resource yet, and says so in ctx's logger.
//
// config's user needs the verbs get, list, watch, update, patch and initialize on each
// resource. Requests are not rate-limited unless config sets QPS or a RateLimiter.
// Several copies may run at once.
func Run(ctx context.Context, config *rest.Config, initializers ...*Initializer) error {
	specs := make([]engine.Spec, len(initializers))
	for i, initializer := range initializers {
		specs[i] = (*engine.Initializer)(initializer).Spec()
	}
	return engine.Run(ctx, config, engine.SeparateWrites, specs)
}

func untyped[T any](fn Func[T]) engine.Func {
	if fn == nil {
		return nil
	}
	return func(ctx context.Context, call engine.Call, document []byte) ([]byte, error) {
		return overlay.Edit(document, func(obj *T) error { return fn(ctx, newRequest(call), obj) })
	}
}

func direct[T any](fn Func[T]) engine.Direct {
	return engine.Direct{Type: reflect.TypeFor[*T](), Initialize: func(ctx context.Context, call engine.Call, obj runtime.Object) error {
		return fn(ctx, newRequest(call), any(obj).(*T))
	}}
}

func newRequest(call engine.Call) *Request {
	return &Request{Namespace: call.Namespace, Name: call.Name, UID: call.UID, Creator: call.Creator, progress: call.Progress}
}
