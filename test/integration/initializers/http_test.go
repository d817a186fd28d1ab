package initializers_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	patience = time.Minute

	jsonType       = "application/json"
	mergePatch     = "application/merge-patch+json"
	jsonPatch      = "application/json-patch+json"
	strategicPatch = "application/strategic-merge-patch+json"
	applyPatch     = "application/apply-patch+yaml"

	optIn = "?includeUninitialized=true"
)

// client makes single requests: it never retries, and hides no status code.
type client struct {
	t      *testing.T
	host   string
	http   *http.Client
	accept string
}

func newClient(t *testing.T, config *rest.Config) client {
	t.Helper()
	httpClient, err := rest.HTTPClientFor(config)
	testkit.Must(t, err)
	return client{t: t, host: config.Host, http: httpClient}
}

type response struct {
	t      *testing.T
	code   int
	header http.Header
	body   []byte
}

func (c client) send(ctx context.Context, method, path, contentType string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Accept", c.accept)
	return c.http.Do(req)
}

// try reports a broken request as a response without a code, so that it can run on any goroutine.
func (c client) try(ctx context.Context, method, path, contentType string, body []byte) response {
	reply, err := c.send(ctx, method, path, contentType, body)
	if err != nil {
		return response{t: c.t, body: []byte(err.Error())}
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		return response{t: c.t, body: []byte(err.Error())}
	}
	return response{c.t, reply.StatusCode, reply.Header, data}
}

func (c client) do(method, path, contentType string, body []byte) response {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.t.Context()), patience)
	defer cancel()
	return c.try(ctx, method, path, contentType, body)
}

func (c client) get(path string) response    { return c.do(http.MethodGet, path, "", nil) }
func (c client) delete(path string) response { return c.do(http.MethodDelete, path, "", nil) }

func (c client) post(path string, obj *unstructured.Unstructured) response {
	return c.do(http.MethodPost, path, jsonType, encode(c.t, obj))
}

func (c client) put(path string, obj *unstructured.Unstructured) response {
	return c.do(http.MethodPut, path, jsonType, encode(c.t, obj))
}

func (c client) merge(path, patch string) response {
	return c.do(http.MethodPatch, path, mergePatch, []byte(patch))
}

// want checks the code, and that the body's message has the given parts.
func (r response) want(code int, parts ...string) response {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("got %d, want %d: %s", r.code, code, r.body)
	}
	for _, part := range parts {
		if message := r.status().Message; !strings.Contains(message, part) {
			r.t.Fatalf("the message lacks %q: %s", part, message)
		}
	}
	return r
}

func (r response) because(cause metav1.CauseType) response {
	r.t.Helper()
	if !apierrors.HasStatusCause(&apierrors.StatusError{ErrStatus: r.status()}, cause) {
		r.t.Fatalf("the status lacks the cause %s: %s", cause, r.body)
	}
	if after := r.header.Get("Retry-After"); after != "" {
		r.t.Fatalf("got Retry-After: %s, which makes client-go send the create again", after)
	}
	return r
}

func (r response) status() metav1.Status {
	r.t.Helper()
	var status metav1.Status
	testkit.Must(r.t, json.Unmarshal(r.body, &status))
	return status
}

func (r response) object() *unstructured.Unstructured {
	r.t.Helper()
	obj := &unstructured.Unstructured{}
	testkit.Must(r.t, obj.UnmarshalJSON(r.body))
	return obj
}

func (r response) names() []string {
	r.t.Helper()
	var list metav1.PartialObjectMetadataList
	testkit.Must(r.t, json.Unmarshal(r.want(http.StatusOK).body, &list))
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func (r response) warnings() string { return strings.Join(r.header.Values("Warning"), "\n") }

// watch returns a function that yields each next event as "TYPE name".
func (c client) watch(path string) func() string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	var stream io.Reader
	testkit.Until(c.t, "the watch begins", func() bool { // A watch cache that is filling answers 429.
		reply, err := c.send(ctx, http.MethodGet, path, "", nil)
		testkit.Must(c.t, err)
		c.t.Cleanup(func() { _ = reply.Body.Close() })
		stream = reply.Body
		return reply.StatusCode == http.StatusOK
	})
	decoder := json.NewDecoder(stream)
	return func() string {
		c.t.Helper()
		var event struct {
			Type   string
			Object metav1.PartialObjectMetadata
		}
		testkit.Must(c.t, decoder.Decode(&event))
		return strings.TrimSpace(event.Type + " " + event.Object.Name)
	}
}

func encode[T any](t *testing.T, value T) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	testkit.Must(t, err)
	return data
}

func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(manifest))
	testkit.Must(t, err)
	return response{t: t, body: data}.object()
}
