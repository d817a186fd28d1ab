package runner

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/engine"
)

// CheckFunc is the business logic of a check. T is as for a [Func]. old is nil for a create.
//
// Returning nil passes the write, and an error from [Reject] refuses it. Any other
// error, or a panic, is retried with backoff. Edits to obj are dropped.
//
// A pass holds for the check's guarded fields only, so judge nothing else. ctx ends at the
// check's deadline, when the write is replaced, withdrawn or refused, and when the runner stops.
type CheckFunc[T any] func(ctx context.Context, req *CheckRequest, old, obj *T) error

// CheckRequest says which write a [CheckFunc] has, and whose it is.
type CheckRequest struct {
	// Namespace is empty for a cluster-scoped object.
	Namespace string
	Name      string
	// ReviewUID is the same in every call for one write, and so a good key for work that is done outside.
	ReviewUID types.UID
	// Requester is the user who sent the write.
	Requester authenticationv1.UserInfo

	// Message is the function's to set. It goes into the object's record with a pass.
	Message string
}

// Check is a function, with the check and the resource that it is for.
type Check engine.Check

// NewCheck returns the answerer of the named check for one resource. It gets every object in resource's version.
func NewCheck[T any](name string, resource schema.GroupVersionResource, check CheckFunc[T]) *Check {
	spec := engine.CheckSpec{Name: name, Resource: resource}
	if check != nil {
		spec.Review = check.review
	}
	return (*Check)(engine.SealCheck(spec))
}

func (check CheckFunc[T]) review(ctx context.Context, request *admissionv1.AdmissionRequest) (string, error) {
	var old, obj *T
	if raw := request.OldObject.Raw; raw != nil {
		if err := utiljson.Unmarshal(raw, &old); err != nil {
			return "", fmt.Errorf("reading the old object: %w", err)
		}
	}
	if err := utiljson.Unmarshal(request.Object.Raw, &obj); err != nil {
		return "", fmt.Errorf("reading the object: %w", err)
	}
	req := &CheckRequest{Namespace: request.Namespace, Name: request.Name, ReviewUID: request.UID, Requester: request.UserInfo}
	err := check(ctx, req, old, obj)
	return req.Message, err
}

// RunChecks is [Run] for checks. config's user must be among each check's subjects, and needs
// list and watch on each resource, and get and create on its subresource admissionreview.
func RunChecks(ctx context.Context, config *rest.Config, checks ...*Check) error {
	specs := make([]engine.CheckSpec, len(checks))
	for i, check := range checks {
		specs[i] = (*engine.Check)(check).Spec()
	}
	return engine.RunChecks(ctx, config, specs)
}
