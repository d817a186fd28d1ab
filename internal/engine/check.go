package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/codec/plaintext"
)

// CheckSpec describes a check of one resource.
type CheckSpec struct {
	Name     string
	Resource schema.GroupVersionResource
	// Review returns the message of a pass, or a [Rejection], or another error for a call that is to be made again.
	Review func(ctx context.Context, request *admissionv1.AdmissionRequest) (string, error)
}

// Check hides a CheckSpec, as Initializer does a Spec.
type Check struct{ spec CheckSpec }

// SealCheck returns the Check that holds spec.
func SealCheck(spec CheckSpec) *Check { return &Check{spec} }

// Spec returns what was sealed. For nil it returns the zero CheckSpec, which ValidateChecks refuses.
func (c *Check) Spec() CheckSpec {
	if c == nil {
		return CheckSpec{}
	}
	return c.spec
}

// ValidateChecks refuses checks that could never be asked, or that are given twice.
func ValidateChecks(specs []CheckSpec) error {
	var errs []error
	for i, spec := range specs {
		err := validateStep(spec.Name, spec.Resource, spec.Review != nil)
		if err == nil && slices.ContainsFunc(specs[:i], func(other CheckSpec) bool {
			return other.Name == spec.Name && other.Resource.GroupResource() == spec.Resource.GroupResource()
		}) {
			err = fmt.Errorf("it is given twice for %s; one version sees the objects of all", spec.Resource.GroupResource())
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("check %q: %w", spec.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Answer calls the function. An error means that it has given no verdict.
func (s CheckSpec) Answer(ctx context.Context, request *admissionv1.AdmissionRequest) (_ *admissionv1.AdmissionResponse, err error) {
	defer func() {
		if r := recover(); r != nil { // What it said may be private, and an error is shown in the object.
			klog.FromContext(ctx).Error(oneLine(fmt.Errorf("%v", r)), "Check panicked", "check", s.Name, "stack", string(debug.Stack()))
			err = errors.New("the check panicked; its log has the details")
		}
	}()
	message, err := s.Review(ctx, request)
	rejection, rejected := errors.AsType[*Rejection](err)
	if rejected {
		message = rejection.Error()
	} else if err != nil {
		return nil, err
	}
	return &admissionv1.AdmissionResponse{UID: request.UID, Allowed: !rejected, Result: &metav1.Status{Message: plaintext.Cut(message, initialization.MaxMessageBytes)}}, nil
}

// RunChecks runs the checks until ctx ends and their functions have returned.
func RunChecks(ctx context.Context, config *rest.Config, specs []CheckSpec) error {
	if len(specs) == 0 {
		return errors.New("there is no check to run")
	}
	if err := ValidateChecks(specs); err != nil {
		return err
	}
	restClient, err := newRESTClient(config)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	for _, spec := range specs {
		c := &checker{CheckSpec: spec, client: newClient(restClient, spec.Resource), calls: semaphore.NewWeighted(DefaultConcurrency), running: &running}
		running.Go(func() {
			c.watch(klog.NewContext(ctx, klog.LoggerWithValues(klog.FromContext(ctx), "check", spec.Name, "resource", spec.Resource.GroupResource())))
		})
	}
	running.Wait()
	return nil
}

// A checker answers one check from outside the server.
type checker struct {
	CheckSpec
	client  *client
	calls   *semaphore.Weighted
	running *sync.WaitGroup
}

// watch keeps one goroutine for each object that waits for the check, and replaces it when the check opens anew.
func (c *checker) watch(ctx context.Context) {
	stops := map[types.UID]context.CancelFunc{}
	c.client.inform(ctx, initialization.CheckLabelPrefix+c.Name, nil, func(before, after *object) {
		if before != nil && after != nil && c.opening(before) == c.opening(after) {
			return
		}
		if before != nil {
			stops[before.UID]()
			delete(stops, before.UID)
		}
		if after != nil {
			ctx, stop := context.WithCancel(logging(ctx, after))
			stops[after.UID] = stop
			c.running.Go(func() { c.persist(ctx, after) })
		}
	})
}

// opening tells one opening of the check from the next.
func (c *checker) opening(o *object) (id string) {
	var checks []initialization.Check
	if state, _ := initialization.Read(o); state != nil {
		checks = state.Checks
	} else if change, _ := initialization.ReadChange(o); change != nil {
		checks, id = change.Checks, change.ID
	}
	for _, check := range checks {
		if check.Name == c.Name {
			id += check.Deadline.String()
		}
	}
	return id
}

// persist tries until the server has an answer, or wants none.
func (c *checker) persist(ctx context.Context, o *object) {
	var response *admissionv1.AdmissionResponse
	_ = newBackoff().Until(ctx, true, true, func(ctx context.Context) (done bool, err error) {
		if response == nil {
			response, err = c.call(ctx, o)
		}
		if response != nil {
			if err = c.post(ctx, o, response); apierrors.IsConflict(err) {
				response = nil
			}
		}
		if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) {
			klog.FromContext(ctx).Error(oneLine(err), "The check has no answer yet")
		}
		return err == nil, nil
	})
}

// call returns nil and no error if the object does not wait for the check.
func (c *checker) call(ctx context.Context, o *object) (*admissionv1.AdmissionResponse, error) {
	if err := c.calls.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.calls.Release(1)
	data, err := c.client.do(ctx, c.client.rest.Get().SubResource(initialization.ReviewSubresource).Param("step", c.Name), o)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil, nil
	}
	var review admissionv1.AdmissionReview
	if err == nil {
		err = json.Unmarshal(data, &review)
	}
	if err != nil || review.Request == nil {
		return nil, cmp.Or(err, errors.New("the server's review has no request"))
	}
	return c.Answer(ctx, review.Request)
}

func (c *checker) post(ctx context.Context, o *object, response *admissionv1.AdmissionResponse) error {
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"}, Response: response,
	})
	if err == nil {
		request := c.client.rest.Post().SubResource(initialization.ReviewSubresource).Param("step", c.Name)
		_, err = c.client.do(ctx, request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body), o)
	}
	return err
}
