//go:build e2e

package differential

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

type request struct {
	method, resource, name, subresource string
	query                               url.Values
	body                                object
	// The content type of a PATCH is that of a merge patch, unless apply is set.
	apply, table, dryRun bool
	// user is the administrator if it is empty.
	user string
}

type reply struct {
	Code     int
	Warnings []string
	Body     object
}

var filler = regexp.MustCompile(`\\u003c(\d+) bytes\\u003e`) // As encoding/json writes it.

func (s *server) send(t *testing.T, r request) reply {
	t.Helper()
	resource, served := s.resources[r.resource]
	if !served {
		t.Fatalf("%s does not serve %s", s.config.Host, r.resource)
	}
	version := schema.GroupVersion{Group: resource.Group, Version: resource.Version}.String()
	at := path.Join("/apis", version)
	if resource.Group == "" {
		at = path.Join("/api", version)
	}
	if resource.Namespaced {
		at = path.Join(at, "namespaces", namespace)
	}
	query := url.Values{}
	for key, values := range r.query {
		query[key] = values
	}
	if r.dryRun {
		query.Set("dryRun", "All")
	}
	var body []byte
	if r.body != nil {
		if r.method != http.MethodPatch {
			r.body = withoutNulls(r.body)
		}
		query.Set("fieldValidation", "Strict")
		query.Set("fieldManager", "test")
		body = filler.ReplaceAllFunc(encode(t, overlay(object{"apiVersion": version, "kind": resource.Kind}, r.body)), func(match []byte) []byte {
			count, _ := strconv.Atoi(string(filler.FindSubmatch(match)[1]))
			return bytes.Repeat([]byte("x"), count)
		})
	}
	req, err := http.NewRequestWithContext(t.Context(), r.method, s.config.Host+path.Join(at, resource.Name, r.name, r.subresource)+"?"+query.Encode(), bytes.NewReader(body))
	cluster.Check(t, err)
	r.setHeaders(req.Header)

	response, err := s.client.Do(req)
	cluster.Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	cluster.Check(t, err)
	got := reply{Code: response.StatusCode, Warnings: response.Header.Values("Warning")}
	cluster.Check(t, json.Unmarshal(text, &got.Body))
	return got
}

func (r request) setHeaders(header http.Header) {
	switch {
	case r.apply:
		header.Set("Content-Type", string(types.ApplyYAMLPatchType))
	case r.method == http.MethodPatch:
		header.Set("Content-Type", string(types.MergePatchType))
	default:
		header.Set("Content-Type", "application/json")
	}
	if r.table {
		header.Set("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	}
	if r.user != "" {
		header.Set("Impersonate-User", r.user)
	}
}

func (s *server) mustCreate(t *testing.T, resource string, obj object) {
	t.Helper()
	if got := s.send(t, request{method: http.MethodPost, resource: resource, body: obj}); got.Code != http.StatusCreated {
		t.Fatalf("creating one of %s: %d %v", resource, got.Code, cmp.Or(got.Body["message"], "with no message"))
	}
}

// withoutNulls removes what a merge patch would. A null in a map of quantities would be read as zero.
func withoutNulls(obj object) object {
	kept := object{}
	for key, value := range obj {
		if fields, isMap := value.(object); isMap {
			kept[key] = withoutNulls(fields)
		} else if value != nil {
			kept[key] = value
		}
	}
	return kept
}

func encode(t *testing.T, obj object) []byte {
	text, err := json.Marshal(obj)
	cluster.Check(t, err)
	return text
}
