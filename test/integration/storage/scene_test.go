package storage_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

const (
	patience    = time.Minute
	optIn       = "?includeUninitialized=true"
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	anything    = "{type: object, x-kubernetes-preserve-unknown-fields: true}"

	quickFail   = "timeoutSeconds: 1"
	quickIgnore = "timeoutSeconds: 1, failurePolicy: Ignore"
	slow        = "timeoutSeconds: 3600"
)

// A scene is a custom resource that belongs to one test, and an administrator's client that never retries.
type scene struct {
	t      *testing.T
	host   string
	client *http.Client
	header http.Header

	plural, version, namespace string
}

var scenes atomic.Int32

func newScene(t *testing.T) scene {
	t.Helper()
	t.Parallel()
	return sceneIn(t, shared)
}

// sceneIn defines a resource that is served as v1 and v2, and stored as v1.
func sceneIn(t *testing.T, server *vestibuletest.Server) scene {
	t.Helper()
	s := scene{t: t, plural: fmt.Sprintf("things%d", scenes.Add(1)), version: "v1", namespace: "default"}.on(server)
	s.post(definitions, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.example.com},
		spec: {group: example.com, scope: Namespaced, names: {plural: %[1]s, singular: a%[1]s, kind: K%[1]s}, versions: [
		{name: v1, served: true, storage: true, schema: {openAPIV3Schema: %[2]s}},
		{name: v2, served: true, storage: false, schema: {openAPIV3Schema: %[2]s}}]}}`, s.plural, anything)).want(http.StatusCreated)
	s.await(s.path(""), http.StatusOK)
	return s
}

func (s scene) on(server *vestibuletest.Server) scene {
	client, err := rest.HTTPClientFor(server.Admin())
	testkit.Must(s.t, err)
	s.host, s.client = server.Admin().Host, client
	return s
}

func (s scene) as(version string) scene {
	s.version = version
	return s
}

// in returns the scene in a new namespace.
func (s scene) in(name string) scene {
	s.t.Helper()
	s.namespace = name + "-" + s.plural
	s.post("/api/v1/namespaces", "{apiVersion: v1, kind: Namespace, metadata: {name: "+s.namespace+"}}").want(http.StatusCreated)
	return s
}

// gate gives the resource one step, whose initializer never answers.
func (s scene) gate(policy string) { s.t.Helper(); s.gateResource("example.com", s.plural, policy) }

func (s scene) gateResource(group, resource, policy string) {
	s.t.Helper()
	s.post("/apis/vestibule.dev/v1alpha1/initializerconfigurations", fmt.Sprintf(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration,
		metadata: {name: %[1]s}, initializers: [{name: %[1]s.example.com, %s, rules: [{apiGroups: [%q], apiVersions: ['*'], resources: [%s]}]}]}`,
		s.plural, policy, group, resource)).want(http.StatusCreated)
}

// redefine applies a JSON patch, written as YAML, to the resource's definition.
func (s scene) redefine(patch string) {
	s.t.Helper()
	s.do(http.MethodPatch, definitions+"/"+s.plural+".example.com", "application/json-patch+json", s.toJSON(patch)).want(http.StatusOK)
}

// path returns the collection's path with a suffix.
func (s scene) path(suffix string) string {
	return fmt.Sprintf("/apis/example.com/%s/namespaces/%s/%s%s", s.version, s.namespace, s.plural, suffix)
}

// object returns JSON. Its metadata and fields are members of JSON objects, each after a comma.
func (s scene) object(name, metadata, fields string) string {
	return fmt.Sprintf(`{"apiVersion":"example.com/%s","kind":"K%s","metadata":{"name":%q,"namespace":%q%s}%s}`,
		s.version, s.plural, name, s.namespace, metadata, fields)
}

func (s scene) create(name string) response { return s.post(s.path(""), s.object(name, "", "")) }

// stage creates a pending object without waiting for it.
func (s scene) stage(name, metadata, fields string) {
	s.t.Helper()
	s.post(s.path(optIn), s.object(name, metadata, fields)).want(http.StatusAccepted)
}

func (s scene) key(name string) string {
	return "/registry/example.com/" + s.plural + "/" + s.namespace + "/" + name
}

func (s scene) plant(key, value string) {
	s.t.Helper()
	_, err := etcd.Put(s.t.Context(), key, value)
	testkit.Must(s.t, err)
}

// stored returns what etcd has under a key.
func (s scene) stored(key string) string {
	s.t.Helper()
	reply, err := etcd.Get(s.t.Context(), key)
	if testkit.Must(s.t, err); len(reply.Kvs) == 0 {
		return ""
	}
	return string(reply.Kvs[0].Value)
}

func (s scene) toJSON(text string) string {
	if strings.HasPrefix(text, `{"`) {
		return text
	}
	data, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	testkit.Must(s.t, err)
	return string(data)
}

func (s scene) get(path string) response    { return s.do(http.MethodGet, path, "", "") }
func (s scene) delete(path string) response { return s.do(http.MethodDelete, path, "", "") }

func (s scene) post(path, body string) response {
	return s.do(http.MethodPost, path, "application/json", s.toJSON(body))
}

func (s scene) merge(path, patch string) response {
	return s.do(http.MethodPatch, path, "application/merge-patch+json", patch)
}

// do reports a broken request as a response without a code, so that it can run on any goroutine.
func (s scene) do(method, path, contentType, body string) response {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, s.host+path, strings.NewReader(body))
	if err != nil {
		return response{t: s.t, body: err.Error()}
	}
	if s.header != nil {
		req.Header = s.header.Clone()
	}
	req.Header.Set("Content-Type", contentType)
	reply, err := s.client.Do(req)
	if err != nil {
		return response{t: s.t, body: err.Error()}
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		return response{t: s.t, body: err.Error()}
	}
	return response{s.t, reply.StatusCode, reply.Header, string(data)}
}

// await returns the first answer to a GET that has the code.
func (s scene) await(path string, code int) (r response) {
	s.t.Helper()
	testkit.Until(s.t, fmt.Sprintf("GET %s gets %d", path, code), func() bool { r = s.get(path); return r.code == code })
	return r
}

type response struct {
	t      *testing.T
	code   int
	header http.Header
	body   string
}

// want checks the code, and that the body has the given parts.
func (r response) want(code int, parts ...string) response {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("got %d, want %d: %.500s", r.code, code, r.body)
	}
	for _, part := range parts {
		if !strings.Contains(r.body, part) {
			r.t.Fatalf("the body lacks %q: %.500s", part, r.body)
		}
	}
	return r
}

func (r response) list() (names []string, page metav1.ListMeta) {
	r.t.Helper()
	var list metav1.PartialObjectMetadataList
	testkit.Must(r.t, json.Unmarshal([]byte(r.want(http.StatusOK).body), &list))
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, list.ListMeta
}

func (r response) names() []string {
	r.t.Helper()
	names, _ := r.list()
	return names
}
