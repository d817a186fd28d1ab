package admit

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
)

// Request describes the API request that is being admitted.
type Request struct {
	// User made the request.
	User user.Info
	// Operation is CREATE, UPDATE, DELETE or CONNECT. A patch is an UPDATE, or
	// a CREATE if it makes the object.
	Operation admission.Operation
	// Resource and Subresource are what the request is for.
	Resource    schema.GroupResource
	Subresource string
	// Namespace and Name identify the object. Name is empty while the server
	// has yet to generate it.
	Namespace, Name string
	// DryRun says that nothing will be stored. An admitter must then have no
	// side effects either.
	DryRun bool
	// Warnings go to the client, whether or not the request is allowed.
	Warnings []string
}

// Warnf adds a warning for the client.
func (r *Request) Warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// Admitter changes or refuses the requests that its Resource matches. Objects
// are of the type of Resource().ObjectType. They are copies: only the returned
// Patch has any effect. The methods are called concurrently.
type Admitter interface {
	// Resource says which requests to admit. It is called once.
	Resource() Resource
	// Create admits a new object.
	Create(ctx context.Context, req *Request, obj runtime.Object) (Patch, error)
	// Update admits the change from old to obj.
	Update(ctx context.Context, req *Request, obj, old runtime.Object) (Patch, error)
	// Delete admits the deletion of old, alone or as part of a collection.
	// There is nothing to patch: a patch that is not empty is an error.
	Delete(ctx context.Context, req *Request, old runtime.Object) (Patch, error)
	// Connect admits a connection, such as pods/exec, given its options.
	Connect(ctx context.Context, req *Request, options runtime.Object) (Patch, error)
}

// Mutator is an Admitter that runs in the mutating phase, as every Admitter
// does unless it came from Validate or ValidatorAdapter.
type Mutator = Admitter

// Validator is like Admitter, but can only refuse. It runs after every mutator
// and after schema validation, so it sees what will be stored.
type Validator interface {
	Resource() Resource
	Create(ctx context.Context, req *Request, obj runtime.Object) error
	Update(ctx context.Context, req *Request, obj, old runtime.Object) error
	Delete(ctx context.Context, req *Request, old runtime.Object) error
	Connect(ctx context.Context, req *Request, options runtime.Object) error
}

// DefaultMutator allows everything unchanged. Embed it, and write Resource and
// the operations that you need.
type DefaultMutator struct{}

// Create allows the request.
func (DefaultMutator) Create(context.Context, *Request, runtime.Object) (Patch, error) {
	return nil, nil
}

// Update allows the request.
func (DefaultMutator) Update(_ context.Context, _ *Request, _, _ runtime.Object) (Patch, error) {
	return nil, nil
}

// Delete allows the request.
func (DefaultMutator) Delete(context.Context, *Request, runtime.Object) (Patch, error) {
	return nil, nil
}

// Connect allows the request.
func (DefaultMutator) Connect(context.Context, *Request, runtime.Object) (Patch, error) {
	return nil, nil
}

// DefaultValidator allows everything. Embed it, and write Resource and the
// operations that you need.
type DefaultValidator struct{}

// Create allows the request.
func (DefaultValidator) Create(context.Context, *Request, runtime.Object) error { return nil }

// Update allows the request.
func (DefaultValidator) Update(_ context.Context, _ *Request, _, _ runtime.Object) error { return nil }

// Delete allows the request.
func (DefaultValidator) Delete(context.Context, *Request, runtime.Object) error { return nil }

// Connect allows the request.
func (DefaultValidator) Connect(context.Context, *Request, runtime.Object) error { return nil }

// ValidatorAdapter returns an Admitter that runs v in the validating phase.
func ValidatorAdapter(v Validator) Admitter {
	return validatorAdapter{v}
}

type validatorAdapter struct{ validator Validator }

func (a validatorAdapter) Resource() Resource {
	resource := a.validator.Resource()
	resource.validating = true
	return resource
}

func (a validatorAdapter) Create(ctx context.Context, req *Request, obj runtime.Object) (Patch, error) {
	return nil, a.validator.Create(ctx, req, obj)
}

func (a validatorAdapter) Update(ctx context.Context, req *Request, obj, old runtime.Object) (Patch, error) {
	return nil, a.validator.Update(ctx, req, obj, old)
}

func (a validatorAdapter) Delete(ctx context.Context, req *Request, old runtime.Object) (Patch, error) {
	return nil, a.validator.Delete(ctx, req, old)
}

func (a validatorAdapter) Connect(ctx context.Context, req *Request, options runtime.Object) (Patch, error) {
	return nil, a.validator.Connect(ctx, req, options)
}
