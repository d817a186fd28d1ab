package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
)

// cluster is a connection to a server, standalone or a host.
type cluster struct {
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
	// reader sees pending objects, and only their metadata, which holds the state.
	// It prints no warnings: a search would get one for each deprecated API.
	reader metadata.Interface
	// writer is for requests that [resource.direct] directs.
	writer *rest.RESTClient

	namespace         string
	explicitNamespace bool
}

func (p *program) connect() (c *cluster, err error) {
	c = &cluster{}
	if c.config, err = p.flags.ToRESTConfig(); err != nil {
		return nil, err
	}
	c.config.QPS = -1 // a search limits its own concurrency
	c.config.WarningHandler = warningPrinter{p.ErrOut}
	if c.namespace, c.explicitNamespace, err = p.flags.ToRawKubeConfigLoader().Namespace(); err != nil {
		return nil, err
	}
	if c.discovery, err = p.flags.ToDiscoveryClient(); err != nil {
		return nil, err
	}
	if c.mapper, err = p.flags.ToRESTMapper(); err != nil {
		return nil, err
	}
	if c.writer, err = c.restClient(c.config.WarningHandler); err != nil {
		return nil, err
	}
	quiet := initialization.OptIn(c.config)
	quiet.WarningHandler = rest.NoWarnings{}
	c.reader, err = metadata.NewForConfig(quiet)
	return c, err
}

// restClient returns a client for requests that [resource.direct] directs. It does not see pending objects.
func (c *cluster) restClient(warnings rest.WarningHandler) (*rest.RESTClient, error) {
	config := dynamic.ConfigFor(c.config)
	config.GroupVersion, config.WarningHandler = nil, warnings
	return rest.UnversionedRESTClientFor(config)
}

// resource is a type of object, in one namespace or, if that is empty, in all or none.
type resource struct {
	schema.GroupVersionResource
	kind      string
	namespace string
}

// String is the type as kubectl prints it before a name.
func (r resource) String() string {
	return strings.ToLower(schema.GroupKind{Group: r.Group, Kind: r.kind}.String())
}

func (r resource) in(client metadata.Interface) metadata.ResourceInterface {
	return client.Resource(r.GroupVersionResource).Namespace(r.namespace)
}

// direct makes req go to the resource.
func (r resource) direct(req *rest.Request) *rest.Request {
	return req.AbsPath(dynamic.LegacyAPIPathResolverFunc(r.GroupVersion().WithKind(r.kind)), r.Group, r.Version).
		NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.Resource)
}

// submit makes req carry a manifest to the resource, whose server must know all its fields.
func (r resource) submit(req *rest.Request, manifest []byte, fieldManager string) *rest.Request {
	return r.direct(req).Param("fieldManager", fieldManager).Param("fieldValidation", metav1.FieldValidationStrict).Body(manifest)
}

// reviews names the resource's subresource as a role does.
func (r resource) reviews() string {
	return r.GroupResource().String() + "/" + initialization.ReviewSubresource
}

func resourceOf(mapping *meta.RESTMapping, namespace string) resource {
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return resource{mapping.Resource, mapping.GroupVersionKind.Kind, namespace}
}

// resource finds a type by any name that kubectl takes for it.
func (c *cluster) resource(name string) (resource, error) {
	var kind schema.GroupVersionKind
	var err error
	versioned, unversioned := schema.ParseResourceArg(strings.ToLower(name))
	if versioned != nil {
		kind, _ = c.mapper.KindFor(*versioned) // what looks like a version may be part of the group
	}
	if kind.Empty() {
		kind, err = c.mapper.KindFor(unversioned.WithVersion(""))
	}
	if meta.IsNoMatchError(err) {
		return resource{}, fmt.Errorf("the server doesn't have a resource type %q", name)
	} else if err != nil {
		return resource{}, err
	}
	mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return resource{}, err
	}
	return resourceOf(mapping, c.namespace), nil
}

// target is one object.
type target struct {
	resource
	name string
}

func (t target) String() string { return t.resource.String() + "/" + t.name }

// arguments name the target in a command that a message suggests.
func (t target) arguments() string {
	if t.namespace == "" {
		return t.String()
	}
	return t.String() + " -n " + t.namespace
}

// splitTarget reads TYPE/NAME or TYPE NAME.
func splitTarget(args []string) (resourceType, name string, ok bool) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	if len(parts) != 2 || parts[0] == "" || parts[1] == "" {
		return "", "", false
	}
	return parts[0], parts[1], true
}

func (c *cluster) target(args []string) (target, error) {
	resourceType, name, _ := splitTarget(args)
	r, err := c.resource(resourceType)
	return target{r, name}, err
}

// targetOf returns the object that a manifest is for.
func (c *cluster) targetOf(obj *unstructured.Unstructured) (target, error) {
	kind := obj.GroupVersionKind()
	mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return target{}, err
	}
	t := target{resourceOf(mapping, cmp.Or(obj.GetNamespace(), c.namespace)), obj.GetName()}
	if c.explicitNamespace && t.namespace != "" && t.namespace != c.namespace {
		return target{}, fmt.Errorf("its namespace is %q, but --namespace is %q", t.namespace, c.namespace)
	}
	return t, nil
}

func (c *cluster) get(ctx context.Context, t target) (*metav1.PartialObjectMetadata, error) {
	return t.in(c.reader).Get(ctx, t.name, metav1.GetOptions{})
}

func (c *cluster) summary(ctx context.Context, t target) (summary, error) {
	obj, err := c.get(ctx, t)
	if err != nil {
		return summary{}, err
	}
	return summarize(t.resource, obj), nil
}
