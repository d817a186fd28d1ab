//go:build e2e

package differential

import (
	"fmt"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// testTokens compares token requests, and the reviews of the tokens that they give.
func (p pair) testTokens(t *testing.T) {
	const name = "tokens"
	for _, s := range []*server{p.kube, p.ours} {
		s.mustCreate(t, "serviceaccounts", named(name, nil))
		s.mustCreate(t, "secrets", named(name, nil))
	}
	requestOf := func(account string, fields object) request {
		base := object{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": object{"audiences": []any{"a", "b"}}}
		return request{method: http.MethodPost, resource: "serviceaccounts", name: account, subresource: "token", body: overlay(base, fields)}
	}
	t.Run("a missing account", func(t *testing.T) { p.compare(t, requestOf("missing", nil), "", nil) })

	for i, c := range read[[]change](t, "testdata/setup/tokenrequests.yaml") {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Logf("the change: %s", encode(t, c))
			fields, user, differs := c.split()
			r := requestOf(name, fields)
			r.user = user
			p.compare(t, r, differs, []string{"status.token", "status.expirationTimestamp"})
		})
	}

	for _, audiences := range [][]any{nil, {"a"}, {"c", "b"}, {"c"}} {
		t.Run(fmt.Sprint("review for ", audiences), func(t *testing.T) {
			review := func(s *server) reply {
				token, _, _ := unstructured.NestedString(s.send(t, requestOf(name, nil)).Body, "status", "token")
				got := s.send(t, request{method: http.MethodPost, resource: "tokenreviews.authentication.k8s.io", body: object{"spec": object{"token": token, "audiences": audiences}}})
				for _, path := range [][]string{{"status", "error"}, {"status", "user", "uid"}, {"status", "user", "extra", "authentication.kubernetes.io/credential-id"}} {
					if _, found, _ := unstructured.NestedFieldNoCopy(got.Body, path...); found {
						_ = unstructured.SetNestedField(got.Body, "set", path...) // The path exists.
					}
				}
				return got
			}
			report(t, difference(review(p.kube), review(p.ours), []string{"spec.token"}), "")
		})
	}
}
