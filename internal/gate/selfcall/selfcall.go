// Package selfcall lets the server make requests of itself that never leave the process.
// They take no seat, they are audited, and they have a role that no client can claim.
package selfcall

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/responsewriter"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/codec/plaintext"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/gate/tracker"
)

// Self is the server as a user.
var Self user.Info = &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}}

// Caller reaches the server that was last attached.
type Caller struct {
	handler atomic.Pointer[http.Handler]
	// unaudited is for a request that only converts an object.
	unaudited atomic.Pointer[http.Handler]
}

// Attach sets the handler inside the chain. Of several servers that delegate, the top one is built last.
func (c *Caller) Attach(api http.Handler, config *server.Config) {
	c.unaudited.Store(new(filters.WithRequestInfo(api, config.RequestInfoResolver)))
	handler := filters.WithAudit(unlessOnlyAudited(api), config.AuditBackend, config.AuditPolicyRuleEvaluator, config.LongRunningFunc)
	handler = annotate(handler)
	handler = filters.WithRequestInfo(handler, config.RequestInfoResolver)
	handler = filters.WithRequestReceivedTimestamp(handler)
	handler = filters.WithAuditInit(handler)
	c.handler.Store(&handler)
}

// Chores returns a client configuration for the server's chores. It cannot watch.
func (c *Caller) Chores() *rest.Config {
	return &rest.Config{Host: "http://localhost", QPS: -1, UserAgent: "vestibule-reaper", Transport: &transport{caller: c, role: rules.Server}}
}

// Answers returns a client configuration for the answers that the server passes on for initializers. See [As].
func (c *Caller) Answers() *rest.Config {
	return &rest.Config{Host: "http://localhost", QPS: -1, UserAgent: "vestibule", WarningHandler: rest.NoWarnings{}, Transport: &transport{caller: c, role: rules.CompiledIn}}
}

// CompiledIn returns the loopback configuration, with its updates made in the process.
func (c *Caller) CompiledIn(loopback *rest.Config) *rest.Config {
	config := rest.CopyConfig(loopback)
	config.Wrap(func(network http.RoundTripper) http.RoundTripper {
		return &transport{caller: c, role: rules.CompiledIn, others: network}
	})
	return config
}

type senderKey struct{}

// As returns a context whose requests are the user's, and not the server's.
func As(ctx context.Context, sender user.Info) context.Context {
	return context.WithValue(ctx, senderKey{}, sender)
}

// Apart returns a context that ends with that of a request, and does not share its audit event.
func Apart(ctx context.Context) (context.Context, context.CancelFunc) {
	own, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, cancel)
	return own, func() {
		stop()
		cancel()
	}
}

// Path returns that of an object in the API.
func Path(resource schema.GroupVersionResource, obj metav1.Object) string {
	prefix, namespace := "/apis", ""
	if resource.Group == "" {
		prefix = "/api"
	}
	if obj.GetNamespace() != "" {
		namespace = "namespaces/" + obj.GetNamespace()
	}
	return path.Join(prefix, resource.Group, resource.Version, namespace, resource.Resource, obj.GetName())
}

// Render returns an object as a GET of the path would if that were what storage has. It passes the store's Decorator.
func (c *Caller) Render(path string, object *tracker.Outcome) (*unstructured.Unstructured, error) {
	r := &inflight.Request{Answer: object}
	req := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}, Header: http.Header{"Accept": {runtime.ContentTypeJSON}}, Body: http.NoBody}
	w := responsewriter.NewInMemoryResponseWriter()
	(*c.unaudited.Load()).ServeHTTP(w, req.WithContext(inflight.With(request.WithUser(context.Background(), Self), r)))
	if r.Read == nil || w.RespCode() != http.StatusOK {
		code := max(w.RespCode(), http.StatusNotFound)
		return nil, &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: int32(code), //nolint:gosec // an HTTP status code
			Message: fmt.Sprintf("the object cannot be read at %s: %s", path, plaintext.Cut(string(w.Data()), 500))}}
	}
	rendered := &unstructured.Unstructured{}
	return rendered, runtime.DecodeInto(unstructured.UnstructuredJSONScheme, w.Data(), rendered)
}

type transport struct {
	caller *Caller
	role   rules.Role
	// others, if set, carries every request but an update.
	others http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (response *http.Response, err error) {
	if t.others != nil && req.Method != http.MethodPut && req.Method != http.MethodPatch {
		return t.others.RoundTrip(req)
	}
	sender, _ := req.Context().Value(senderKey{}).(user.Info)
	inner := req.Clone(inflight.With(request.WithUser(req.Context(), cmp.Or(sender, Self)), &inflight.Request{Role: t.role, OptedIn: true}))
	inner.RequestURI = req.URL.RequestURI()
	inner.Header.Del("Authorization")
	if inner.Body == nil {
		inner.Body = http.NoBody
	}
	defer func() {
		_ = inner.Body.Close()
		if cause := recover(); cause != nil { // A plugin's panic must not end the process.
			err = fmt.Errorf("the handler of %s %q panicked: %q", req.Method, req.URL.Path, fmt.Sprint(cause))
			utilruntime.HandleErrorWithContext(req.Context(), err, "A request within the server failed")
		}
	}()
	w := responsewriter.NewInMemoryResponseWriter()
	(*t.caller.handler.Load()).ServeHTTP(w, inner)
	return &http.Response{
		StatusCode: cmp.Or(w.RespCode(), http.StatusOK), Header: w.Header(), Body: io.NopCloser(bytes.NewReader(w.Data())), ContentLength: int64(len(w.Data())), Request: req,
	}, nil
}
