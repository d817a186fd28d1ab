package explain

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/util/responsewriter"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/inspect/explain/explanation"
)

// Filter answers a dry run of a create, an update or a patch with an
// Explanation, if it asks for one. It belongs inside the handler chain, after
// authorization.
func Filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if asksForExplanation(req) {
			serve(w, req, next)
		} else {
			next.ServeHTTP(w, req)
		}
	})
}

func asksForExplanation(req *http.Request) bool {
	if !strings.HasPrefix(req.Header.Get("Accept"), explanation.MediaType) {
		return false
	}
	info, ok := request.RequestInfoFrom(req.Context())
	return ok && info.IsResourceRequest && info.Subresource == "" &&
		slices.Contains([]string{"create", "update", "patch"}, info.Verb) &&
		req.URL.Query().Get("dryRun") == metav1.DryRunAll
}

func serve(w http.ResponseWriter, req *http.Request, next http.Handler) {
	t := &trace{}
	var sent bytes.Buffer // the handler limits how much is read
	inner := req.Clone(context.WithValue(req.Context(), traceKey{}, t))
	inner.Body = io.NopCloser(io.TeeReader(req.Body, &sent))
	inner.Header.Set("Accept", runtime.ContentTypeJSON)
	inner.Header.Del("Accept-Encoding")
	response := responsewriter.NewInMemoryResponseWriter()
	next.ServeHTTP(response, inner)
	for name, values := range response.Header() { // warnings have gone to w directly
		w.Header()[name] = append(w.Header()[name], values...)
	}

	code, body := cmp.Or(response.RespCode(), http.StatusOK), response.Data()
	var seen [][]byte
	var initializers []initialization.Step
	if document, err := utilyaml.ToJSON(sent.Bytes()); err == nil {
		seen = append(seen, document)
	}
	if code < http.StatusMultipleChoices {
		seen = append(seen, body)
		if w := inflight.From(req.Context()).LastWrite(); w != nil && w.Decision.After().State != nil {
			initializers = w.Decision.After().State.Pending
		}
	}
	// A body that is not JSON, such as the router's 404, goes out as it is.
	if explained, err := json.Marshal(explanation.Explanation{
		TypeMeta:     metav1.TypeMeta{APIVersion: explanation.APIVersion, Kind: explanation.Kind},
		Steps:        t.steps(req.Method == http.MethodPost, seen...),
		Initializers: initializers,
		Response:     body,
	}); err == nil {
		body = explained
		w.Header().Del("Content-Length")
	}
	w.WriteHeader(code)
	if _, err := w.Write(body); err != nil {
		klog.FromContext(req.Context()).V(2).Info("Cannot send an explanation", "err", err)
	}
}
