package initialization_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
)

func TestOptIn(t *testing.T) {
	queries := make(chan url.Values, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { queries <- req.URL.Query() }))
	defer server.Close()

	original := &rest.Config{Host: server.URL}
	for config, want := range map[*rest.Config]url.Values{
		initialization.OptIn(original):                       {"labelSelector": {"a=b"}, "includeUninitialized": {"true"}},
		initialization.OptIn(initialization.OptIn(original)): {"labelSelector": {"a=b"}, "includeUninitialized": {"true"}},
		original: {"labelSelector": {"a=b"}},
	} {
		client, err := rest.HTTPClientFor(config)
		if err != nil {
			t.Fatal(err)
		}
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"?labelSelector=a%3Db", nil)
		if err != nil {
			t.Fatal(err)
		}
		resp, err := client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if diff := cmp.Diff(want, <-queries); diff != "" {
			t.Errorf("query (-want +got):\n%s", diff)
		}
		if req.URL.RawQuery != "labelSelector=a%3Db" {
			t.Errorf("the caller's request was changed to %s", req.URL)
		}
	}
}
