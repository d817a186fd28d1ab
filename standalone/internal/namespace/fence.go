package namespace

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage"
	corev1listers "k8s.io/client-go/listers/core/v1"
)

var namespacesResource = corev1.Resource("namespaces")

// Fence keeps a create from outliving its namespace. NamespaceLifecycle looks at the namespace
// when admission begins, and a slow body or webhook lets it go, and even come again, before the write.
type Fence struct {
	lister corev1listers.NamespaceLister
	// stored and prefix are the storage of namespaces. They are set before the server starts.
	stored storage.Interface
	prefix string
	// required is unset if NamespaceLifecycle is off, and an object needs no namespace.
	required bool
}

// InstallFence wraps the config's storage and handler chain. Call it before the admission options'
// ApplyTo, so that it sees pending namespaces, and pass that the result.
func InstallFence(c *server.RecommendedConfig) *Fence {
	f := &Fence{lister: c.SharedInformerFactory.Core().V1().Namespaces().Lister()}
	c.RESTOptionsGetter = fencedGetter{c.RESTOptionsGetter, f}
	buildChain := c.BuildHandlerChainFunc
	c.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler { return buildChain(f.noteNamespace(api), c) }
	return f
}

// Initialize learns whether NamespaceLifecycle is on.
func (f *Fence) Initialize(plugin admission.Interface) {
	if _, ok := plugin.(*lifecycle.Lifecycle); ok {
		f.required = true
	}
}

// authorizedKey is the context's key for the namespace in which a request was authorized.
type authorizedKey struct{}

func (f *Fence) noteNamespace(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ctx := req.Context()
		if info, ok := request.RequestInfoFrom(ctx); ok && info.Namespace != "" && (info.Verb == "create" || info.Verb == "update" || info.Verb == "patch") {
			if ns, err := f.cached(ctx, info.Namespace); err == nil && ns != nil { // The write meets the error again.
				req = req.WithContext(context.WithValue(ctx, authorizedKey{}, ns))
			}
		}
		api.ServeHTTP(w, req)
	})
}

// lookup returns a namespace, or nil if there is none.
type lookup func(ctx context.Context, name string) (*corev1.Namespace, error)

// cached believes the cache only of an active namespace.
func (f *Fence) cached(ctx context.Context, name string) (*corev1.Namespace, error) {
	if ns, err := f.lister.Get(name); err == nil && ns.DeletionTimestamp == nil {
		return ns, nil
	}
	return f.current(ctx, name)
}

func (f *Fence) current(ctx context.Context, name string) (*corev1.Namespace, error) {
	ns := &corev1.Namespace{}
	err := f.stored.Get(ctx, path.Join(f.prefix, name), storage.GetOptions{}, ns)
	if storage.IsNotFound(err) {
		return nil, nil
	}
	return ns, err
}

// check returns the refusal of a new object whose namespace cannot take it.
func (f *Fence) check(ctx context.Context, find lookup, of schema.GroupResource, obj metav1.Object) error {
	name := obj.GetNamespace()
	if name == "" {
		return nil
	}
	var authorized types.UID
	if ns, ok := ctx.Value(authorizedKey{}).(*corev1.Namespace); ok && ns.Name == name {
		authorized = ns.UID
	}
	switch ns, err := find(ctx, name); {
	case err != nil:
		return apierrors.NewServiceUnavailable(fmt.Sprintf("cannot tell whether namespace %q still exists: %v", name, err))
	case ns == nil && authorized == "" && !f.required:
		return nil
	case ns == nil:
		return apierrors.NewNotFound(namespacesResource, name)
	case authorized != "" && ns.UID != authorized:
		return apierrors.NewConflict(of, obj.GetName(), fmt.Errorf("namespace %q was deleted and made again during the request", name))
	case ns.DeletionTimestamp != nil:
		cause := fmt.Sprintf("namespace %s is being terminated", name)
		refusal := apierrors.NewForbidden(of, obj.GetName(), errors.New(cause))
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: corev1.NamespaceTerminatingCause, Field: "metadata.namespace", Message: cause}}
		return refusal
	}
	return nil
}
