package standalone_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

// stall opens requests whose bodies never come, until the test ends.
// It returns when all are sent, and the server is reading at least the given number.
func stall(t *testing.T, method, path string, users []string, each, reading int) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var (
		requests   sync.WaitGroup
		sent, read atomic.Int64
	)
	t.Cleanup(func() {
		cancel()
		requests.Wait()
	})
	for _, name := range users {
		config := shared.User(name, "stallers")
		httpClient, err := rest.HTTPClientFor(config)
		testkit.Must(t, err)
		for range each {
			body, unfinished := io.Pipe()
			context.AfterFunc(ctx, func() { unfinished.CloseWithError(ctx.Err()) })
			trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Add(1) }, Got100Continue: func() { read.Add(1) }}
			req, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), method, config.Host+path, body)
			testkit.Must(t, err)
			req.Header = http.Header{"Content-Type": {"application/json"}, "Expect": {"100-continue"}}
			requests.Go(func() {
				if resp, err := httpClient.Do(req); err == nil {
					_ = resp.Body.Close()
				}
			})
		}
	}
	testkit.Eventually(t, func() error {
		if int(sent.Load()) < each*len(users) || int(read.Load()) < reading {
			return fmt.Errorf("%d requests are sent, and the server reads %d", sent.Load(), read.Load())
		}
		return nil
	})
}

// This test is not parallel, since it fills the shared server's seats.
func TestStalledRequestsKeepNobodyElseOut(t *testing.T) {
	ns := admin.newNamespace(t)
	const write = `verbs: [list, create, update], apiGroups: [""], resources: [configmaps]`
	install(t, role(ns, "writer", "{"+write+"}"))
	install(t, object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: writers},
 roleRef: {kind: Role, name: writer}, subjects: [{kind: Group, name: stallers}, {kind: User, name: bob}]}`, ns))
	grant(t, ns, "ivy", "{"+write+`}, {verbs: [initialize], apiGroups: [""], resources: [configmaps]}`)
	bob, ivy := newClient(shared.User("bob")), newClient(shared.User("ivy"))
	for _, c := range []client{bob, ivy} {
		testkit.Eventually(t, func() error { return c.try(t, configMap(ns, "a")) })
	}

	path := "/api/v1/namespaces/" + ns + "/configmaps"
	crowd := []string{"a", "b", "c", "d", "e", "f", "ivy"}
	for name, tc := range map[string]struct {
		method, path  string
		users         []string
		each, reading int
		bobCreates    bool
		bobLists      bool
	}{
		"one user's creates": {http.MethodPost, path, []string{"a"}, 700, 100, true, true},
		"one user's updates": {http.MethodPut, path + "/a", []string{"a"}, 700, 50, true, true},
		"a crowd's creates":  {http.MethodPost, path, crowd, 100, 200, false, true},
		"a crowd's updates":  {http.MethodPut, path + "/a", crowd[:6], 100, 150, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			pending := object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, generateName: pending-}}`, ns)
			pending.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "ivy.example.com"}]}`})
			pending = newClient(initialization.OptIn(shared.Admin())).mustCreate(t, pending)
			testkit.Must(t, initialization.Complete(pending, "ivy.example.com"))
			answer, err := pending.MarshalJSON()
			testkit.Must(t, err)

			stall(t, tc.method, tc.path, tc.users, tc.each, tc.reading)
			once := func(what string, request *rest.Request) {
				if err := request.SetHeader("Content-Type", "application/json").MaxRetries(0).Do(t.Context()).Error(); err != nil {
					t.Errorf("%s: %v", what, err)
				}
			}
			once("an initializer's answer", ivy.RESTClient().Put().AbsPath(path, pending.GetName()).Body(answer))
			if tc.bobCreates {
				once("another user's create", bob.RESTClient().Post().AbsPath(path).Param("dryRun", metav1.DryRunAll).Body([]byte(`{"metadata": {"name": "b"}}`)))
			}
			if tc.bobLists {
				once("another user's list", bob.RESTClient().Get().AbsPath(path))
			}
			once("a probe", withToken(shared.Admin(), "").RESTClient().Get().AbsPath("/livez"))
		})
	}
}
