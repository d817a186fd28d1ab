package answers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/kubernetes/scheme"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/vestibule/vestibule/internal/gate/inflight"
	"github.com/vestibule/vestibule/internal/hostapi/answers"
	"github.com/vestibule/vestibule/internal/testkit"
)

type question = authorizationv1.ResourceAttributes

// host answers access reviews, and counts those that come through the delegate's rate limit apart from the rest.
type host struct {
	allows  func(question) bool
	webhook bool

	limited, direct atomic.Int64
}

const directAgent = "direct"

func (h *host) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	review, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	switch review := review.(type) {
	case *authorizationv1.SelfSubjectRulesReview:
		review.Status.Incomplete = h.webhook
	case *authorizationv1.SubjectAccessReview:
		review.Status.Allowed = h.allows(*review.Spec.ResourceAttributes)
		if req.UserAgent() == directAgent {
			h.direct.Add(1)
		} else {
			h.limited.Add(1)
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// connect returns the authorizer of a server behind h. own, if not nil, is the server's and comes first.
func (h *host) connect(t *testing.T, ttl time.Duration, own authorizer.AuthorizerFunc) authorizer.Authorizer {
	t.Helper()
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	o := genericoptions.NewDelegatingAuthorizationOptions()
	o.RemoteKubeConfigFile, o.AllowCacheTTL, o.DenyCacheTTL = t.TempDir()+"/kubeconfig", ttl, ttl
	testkit.Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"host": {Server: s.URL}},
		Contexts: map[string]*clientcmdapi.Context{"host": {Cluster: "host"}}, CurrentContext: "host",
	}, o.RemoteKubeConfigFile))
	var info server.AuthorizationInfo
	testkit.Must(t, o.ApplyTo(&info))
	var err error
	if own != nil {
		info.Authorizer, err = union.New(
			union.NamedAuthorizer{AuthorizerName: "own", Authorizer: own}, union.NamedAuthorizer{AuthorizerName: "host", Authorizer: info.Authorizer})
		testkit.Must(t, err)
	}
	a, err := answers.Authorizer(info.Authorizer, authorizationclient.NewForConfigOrDie(&rest.Config{Host: s.URL, QPS: -1, UserAgent: directAgent}))
	testkit.Must(t, err)
	return a
}

var scanner = &user.DefaultInfo{Name: "scanner"}

func may(t *testing.T, a authorizer.UnconditionalAuthorizer, verb, subresource, name string) bool {
	t.Helper()
	decision, _, err := a.Authorize(t.Context(), authorizer.AttributesRecord{
		User: scanner, ResourceRequest: true, Verb: verb, Namespace: "default", Resource: "workloads", Subresource: subresource, Name: name,
	})
	testkit.Must(t, err)
	return decision == authorizer.DecisionAllow
}

func everything(question) bool { return true }

func TestReviewsOfABurst(t *testing.T) {
	const objects = 50
	for name, test := range map[string]struct {
		host            *host
		limited, direct int64
	}{
		// The first update comes before the user is known to be an initializer. Then each of four questions is asked once.
		"the verb":        {&host{allows: everything}, 5, 0},
		"the subresource": {&host{allows: func(q question) bool { return q.Verb != "initialize" }}, 7, 0},
		"a webhook":       {&host{allows: everything, webhook: true}, 5, 4*objects - 1},
	} {
		t.Run(name, func(t *testing.T) {
			a := test.host.connect(t, time.Hour, nil)
			access := &inflight.Access{Authorizer: a}
			for i := range objects {
				name := fmt.Sprint("w", i)
				updates := may(t, a, "update", "", name)
				initializes, err := access.MayInitialize(t.Context(), scanner, schema.GroupVersionResource{Resource: "workloads"}, "default", name)
				testkit.Must(t, err)
				if !updates || !initializes || !may(t, a, "get", "admissionreview", name) || !may(t, a, "create", "admissionreview", name) {
					t.Fatalf("an answer for %s is refused", name)
				}
			}
			testkit.Equal(t, "reviews under the rate limit", test.limited, test.host.limited.Load())
			testkit.Equal(t, "other reviews", test.direct, test.host.direct.Load())
		})
	}
}

func TestDecisionsByName(t *testing.T) {
	denyByName := func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetName() == "closed" {
			return authorizer.DecisionDeny, "", nil
		}
		return authorizer.DecisionNoOpinion, "", nil
	}
	for name, test := range map[string]struct {
		host *host
		own  authorizer.AuthorizerFunc
	}{
		"resourceNames":               {host: &host{allows: func(q question) bool { return q.Name == "open" }}},
		"resourceNames, one empty":    {host: &host{allows: func(q question) bool { return q.Name == "open" || q.Name == "" }}},
		"a webhook denies one name":   {host: &host{allows: func(q question) bool { return q.Name != "closed" }, webhook: true}},
		"a webhook allows one name":   {host: &host{allows: func(q question) bool { return q.Name == "open" }, webhook: true}},
		"the server's own authorizer": {host: &host{allows: everything}, own: denyByName},
	} {
		t.Run(name, func(t *testing.T) {
			a := test.host.connect(t, time.Hour, test.own)
			for _, q := range []question{{Verb: "initialize"}, {Verb: "update"}, {Verb: "create", Subresource: "admissionreview"}} {
				testkit.Equal(t, q.Verb+" of open", true, may(t, a, q.Verb, q.Subresource, "open"))
				testkit.Equal(t, q.Verb+" of closed", false, may(t, a, q.Verb, q.Subresource, "closed"))
			}
		})
	}
}

func TestRevocationFollowsTheDelegatesCache(t *testing.T) {
	for _, ttl := range []time.Duration{0, 50 * time.Millisecond} {
		for _, webhook := range []bool{false, true} {
			t.Run(fmt.Sprintf("ttl=%v/webhook=%t", ttl, webhook), func(t *testing.T) {
				var revoked atomic.Bool
				a := (&host{allows: func(question) bool { return !revoked.Load() }, webhook: webhook}).connect(t, ttl, nil)
				testkit.Equal(t, "allowed at first", true, may(t, a, "initialize", "", "first") && may(t, a, "update", "", "first"))
				revoked.Store(true)
				expiry := time.Now().Add(ttl)
				// Constant use must not prolong a decision.
				for expired := false; !expired; {
					expired = time.Now().After(expiry)
					if initializes, updates := may(t, a, "initialize", "", "next"), may(t, a, "update", "", "next"); expired && (initializes || updates) {
						t.Error("the permission outlives the delegate's cache")
					}
				}
			})
		}
	}
}
