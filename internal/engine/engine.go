// Package engine runs initializers and checks: it watches for their turns, calls them and writes their answers.
// Package runner wraps it in typed functions.
//
// A controller watches one resource, and keeps a task for each object that waits for one of its
// workers. A worker holds one initializer's functions and limits. A turn is one attempt at a step:
// it calls the function and writes the answer.
package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
)

// DefaultConcurrency lets a burst of creates through a slow initializer well within the time for which they are held.
const DefaultConcurrency = 1000

// Call is what a function is told besides the object.
type Call struct {
	Namespace, Name string
	UID             types.UID
	Creator         authenticationv1.UserInfo
	// Progress never blocks. It is nil for a clean-up.
	Progress func(message string)
}

// Func returns an edited copy of an object's JSON.
type Func func(ctx context.Context, call Call, document []byte) ([]byte, error)

// Direct is the function without JSON, for a server that has the object in the function's own type.
type Direct struct {
	Type       reflect.Type
	Initialize func(ctx context.Context, call Call, obj runtime.Object) error
}

// Rejection is the error with which a Func fails the object for good.
type Rejection struct{ Reason error }

func (r *Rejection) Error() string { return r.Reason.Error() }
func (r *Rejection) Unwrap() error { return r.Reason }

// Spec describes an initializer of one resource.
type Spec struct {
	Name       string
	Resource   schema.GroupVersionResource
	Initialize Func
	Direct     Direct // optional
	CleanUp    Func   // optional
	// HandOver is a finalizer that the object has from the end of the step on, and loses only to a clean-up. It is optional.
	HandOver    *string
	Concurrency int
}

// Initializer hides a Spec, so that a public type can be defined as one without exporting its fields.
type Initializer struct{ spec Spec }

// Seal returns the Initializer that holds spec.
func Seal(spec Spec) *Initializer { return &Initializer{spec} }

// Spec returns what was sealed. For nil it returns the zero Spec, which Validate refuses.
func (i *Initializer) Spec() Spec {
	if i == nil {
		return Spec{}
	}
	return i.spec
}

// Validate refuses initializers whose turn could never come, or that would compete for one step.
func Validate(specs []Spec) error {
	type step struct {
		name     string
		resource schema.GroupResource
	}
	seen := map[step]bool{}
	var errs []error
	for _, spec := range specs {
		err := spec.validate()
		key := step{spec.Name, spec.Resource.GroupResource()}
		if err == nil && seen[key] {
			err = fmt.Errorf("it is given twice for %s; one version sees the objects of all", key.resource)
		}
		seen[key] = true
		if err != nil {
			errs = append(errs, fmt.Errorf("initializer %q: %w", spec.Name, err))
		}
	}
	return errors.Join(errs...)
}

// validateStep checks what an initializer and a check have in common.
func validateStep(name string, r schema.GroupVersionResource, hasFunction bool) error {
	if err := initialization.CheckName(name); err != nil {
		return err
	}
	switch {
	case len(validation.IsDNS1123Label(r.Resource)) > 0 || len(validation.IsDNS1123Label(r.Version)) > 0 ||
		r.Group != "" && len(validation.IsDNS1123Subdomain(r.Group)) > 0:
		return fmt.Errorf(`its resource has group %q, version %q and name %q: give one version and a plural, lower-case name, such as "apps", "v1" and "deployments"`, r.Group, r.Version, r.Resource)
	case !hasFunction:
		return errors.New("it has no function")
	}
	return nil
}

func (s Spec) validate() error {
	switch err := validateStep(s.Name, s.Resource, s.Initialize != nil); {
	case err != nil:
		return err
	case s.Concurrency < 1:
		return fmt.Errorf("its concurrency is %d: give at least 1", s.Concurrency)
	case s.HandOver == nil:
	case s.CleanUp == nil:
		return errors.New("it hands over to a finalizer, but has no clean-up for the objects that are never revealed")
	case len(validation.IsQualifiedName(*s.HandOver)) > 0 || !strings.Contains(*s.HandOver, "/") || isCleanupFinalizer(*s.HandOver):
		return fmt.Errorf("it hands over to %q: give your operator's finalizer, such as example.com/release-address", *s.HandOver)
	}
	return nil
}

// Writes says whether the server lets a client finish several steps at once.
type Writes bool

const (
	// SeparateWrites finishes each step with a write of its own, as every outside client must.
	SeparateWrites Writes = false
	// SharedWrites finishes adjacent steps with one write.
	SharedWrites Writes = true
)

// Run runs the initializers until ctx ends and their functions have returned.
func Run(ctx context.Context, config *rest.Config, writes Writes, specs []Spec) error {
	if len(specs) == 0 {
		return errors.New("there is no initializer to run")
	}
	if err := Validate(specs); err != nil {
		return err
	}
	restClient, err := newRESTClient(config)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	controllers := map[schema.GroupVersionResource]*controller{}
	for _, spec := range specs {
		c := controllers[spec.Resource]
		if c == nil {
			c = &controller{client: newClient(restClient, spec.Resource), writes: writes, running: &running, workers: map[string]*worker{}, tasks: map[types.UID]*task{}}
			controllers[spec.Resource] = c
		}
		c.workers[spec.Name] = newWorker(spec, c.client)
	}
	for _, c := range controllers {
		c.start(ctx)
	}
	running.Wait()
	return nil
}
