package engine

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
)

const (
	// maxRequests keeps a burst of answers under a server's default limit of 200 writes in flight.
	maxRequests    = 100
	requestTimeout = time.Minute
)

func newRESTClient(config *rest.Config) (*rest.RESTClient, error) {
	if config == nil {
		return nil, errors.New("the client configuration is nil")
	}
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.Timeout = 0 // it would cut the watch
	if config.QPS == 0 {
		config.QPS = -1 // creators are waiting, and client-go's default is 5 a second
	}
	return rest.UnversionedRESTClientFor(config)
}

// client reads and writes the pending objects of one resource as JSON.
type client struct {
	rest     rest.Interface
	resource schema.GroupVersionResource
	prefix   string
	requests semaphore
}

func newClient(restClient rest.Interface, resource schema.GroupVersionResource) *client {
	prefix := "/apis/" + resource.GroupVersion().String()
	if resource.Group == "" {
		prefix = "/api/" + resource.Version
	}
	return &client{rest: restClient, resource: resource, prefix: prefix, requests: make(semaphore, maxRequests)}
}

func (c *client) get(ctx context.Context, o *object) (*object, error) {
	raw, err := c.do(ctx, c.rest.Get(), o)
	if err != nil {
		return nil, err
	}
	return parse(raw)
}

// writeMode's zero value is an ordinary update.
type writeMode struct {
	subresource string
	// strict has the server refuse a field that it would drop.
	strict bool
}

func (c *client) put(ctx context.Context, o *object, manager string, mode writeMode, body []byte) ([]byte, error) {
	request := c.rest.Put().Param("fieldManager", manager).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	if mode.subresource != "" {
		request.SubResource(mode.subresource)
	}
	if mode.strict {
		request.Param("fieldValidation", metav1.FieldValidationStrict)
	}
	return c.do(ctx, request, o)
}

func (c *client) patch(ctx context.Context, o *object, manager string, kind types.PatchType, body []byte) ([]byte, error) {
	return c.do(ctx, c.rest.Patch(kind).Param("fieldManager", manager).Body(body), o)
}

func (c *client) do(ctx context.Context, request *rest.Request, o *object) ([]byte, error) {
	if err := c.requests.acquire(ctx); err != nil {
		return nil, err
	}
	defer c.requests.release()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.AbsPath(c.prefix).NamespaceIfScoped(o.Namespace, o.Namespace != "").Resource(c.resource.Resource).Name(o.Name).
		Param(initialization.IncludeUninitialized, "true").Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// isOutage reports whether the same request may well succeed later.
func isOutage(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return true
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) tryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s semaphore) release() { <-s }
