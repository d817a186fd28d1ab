package engine

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"time"

	"golang.org/x/sync/semaphore"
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
	config.NegotiatedSerializer = runtime.NewSimpleNegotiatedSerializer(runtime.SerializerInfo{MediaType: runtime.ContentTypeJSON, Serializer: runtime.NoopEncoder{Decoder: decoder{}}})
	config.Timeout = 0 // it would cut the watch
	if config.QPS == 0 {
		config.QPS = -1 // creators are waiting, and client-go's default is 5 a second
	}
	return rest.UnversionedRESTClientFor(config)
}

// decoder needs no scheme. Client-go leaves the type open only for the body of an error.
type decoder struct{}

func (decoder) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	if into == nil {
		into = &metav1.Status{}
	}
	return into, nil, json.Unmarshal(data, into)
}

// client reads and writes the objects of one resource, pending or not. It knows nothing of steps.
type client struct {
	rest     rest.Interface
	resource schema.GroupVersionResource
	prefix   string
	requests *semaphore.Weighted
}

func newClient(restClient rest.Interface, resource schema.GroupVersionResource) *client {
	prefix := path.Join(dynamic.LegacyAPIPathResolverFunc(resource.GroupVersion().WithKind("")), resource.Group, resource.Version)
	return &client{rest: restClient, resource: resource, prefix: prefix, requests: semaphore.NewWeighted(maxRequests)}
}

// reread returns o as it is stored, or nil if it is gone or another object has its name.
func (c *client) reread(ctx context.Context, o *object) (*object, error) {
	data, err := c.do(ctx, c.rest.Get(), o)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	fresh, err := parse(data)
	if err != nil || fresh.UID != o.UID {
		return nil, err
	}
	return fresh, nil
}

// update says how a write is made.
type update struct {
	manager, subresource string
	// strict has the server refuse a field that it would drop.
	strict bool
}

func (c *client) put(ctx context.Context, o *object, how update, body []byte) ([]byte, error) {
	request := c.rest.Put().Param("fieldManager", how.manager).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	if how.subresource != "" {
		request.SubResource(how.subresource)
	}
	if how.strict {
		request.Param("fieldValidation", metav1.FieldValidationStrict)
	}
	return c.do(ctx, request, o)
}

// patchMetadata merges fields into the metadata of o, and of no other object of its name.
func (c *client) patchMetadata(ctx context.Context, o *object, manager string, fields map[string]any) ([]byte, error) {
	fields["uid"] = o.UID
	body, err := json.Marshal(map[string]any{"metadata": fields})
	if err != nil {
		return nil, err
	}
	return c.do(ctx, c.rest.Patch(types.MergePatchType).Param("fieldManager", manager).Body(body), o)
}

// do sends a request for o. It does not decode the reply, which most writers have no use for.
func (c *client) do(ctx context.Context, request *rest.Request, o *object) ([]byte, error) {
	if err := c.requests.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.requests.Release(1)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := request.AbsPath(c.prefix).NamespaceIfScoped(o.Namespace, o.Namespace != "").Resource(c.resource.Resource).Name(o.Name).
		Param(initialization.IncludeUninitialized, "true").Do(ctx)
	data, _ := result.Raw() // its error lacks the server's Status
	return data, result.Error()
}
