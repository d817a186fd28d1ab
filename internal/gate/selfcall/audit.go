package selfcall

import (
	"context"
	"net/http"
	"net/url"

	"k8s.io/apiserver/pkg/audit"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

type (
	annotationsKey struct{}
	onlyAuditedKey struct{}
)

// WithAuditAnnotation returns a context whose requests have the annotation in their audit events.
func WithAuditAnnotation(ctx context.Context, key, value string) context.Context {
	return context.WithValue(ctx, annotationsKey{}, map[string]string{key: value})
}

// Audit logs what the server has done by itself, as a POST to the path.
func (c *Caller) Audit(ctx context.Context, path string, annotations map[string]string) {
	ctx = context.WithValue(context.WithValue(ctx, annotationsKey{}, annotations), onlyAuditedKey{}, true)
	req := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: path}, Header: http.Header{}}
	if response, err := (&transport{caller: c, role: rules.Server}).RoundTrip(req.WithContext(ctx)); err == nil {
		_ = response.Body.Close()
	}
}

func annotate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if annotations, ok := req.Context().Value(annotationsKey{}).(map[string]string); ok {
			audit.AddAuditAnnotationsMap(req.Context(), annotations)
		}
		next.ServeHTTP(w, req)
	})
}

func unlessOnlyAudited(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Context().Value(onlyAuditedKey{}) == nil {
			api.ServeHTTP(w, req)
		}
	})
}
