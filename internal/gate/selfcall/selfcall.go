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
	"sync/atomic"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/responsewriter"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

var self = &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}}

// Caller reaches the server that was last attached.
type Caller struct {
	handler atomic.Pointer[http.Handler]
}

// Attach sets the handler inside the chain. Of several servers that delegate, the top one is built last.
func (c *Caller) Attach(api http.Handler, config *server.Config) {
	handler := filters.WithAudit(api, config.AuditBackend, config.AuditPolicyRuleEvaluator, config.LongRunningFunc)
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

// CompiledIn returns the loopback configuration, with its updates made in the process.
func (c *Caller) CompiledIn(loopback *rest.Config) *rest.Config {
	config := rest.CopyConfig(loopback)
	config.Wrap(func(network http.RoundTripper) http.RoundTripper {
		return &transport{caller: c, role: rules.CompiledIn, others: network}
	})
	return config
}

type annotationKey struct{}

// WithAuditAnnotation returns a context whose requests have the annotation in their audit events.
func WithAuditAnnotation(ctx context.Context, key, value string) context.Context {
	return context.WithValue(ctx, annotationKey{}, [2]string{key, value})
}

func annotate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if annotation, ok := req.Context().Value(annotationKey{}).([2]string); ok {
			audit.AddAuditAnnotation(req.Context(), annotation[0], annotation[1])
		}
		next.ServeHTTP(w, req)
	})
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
	inner := req.Clone(inflight.With(request.WithUser(req.Context(), self), &inflight.Request{Role: t.role, OptedIn: true}))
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
