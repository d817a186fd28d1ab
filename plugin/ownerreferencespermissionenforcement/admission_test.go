package ownerreferencespermissionenforcement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

// discoveryServer serves core kinds, a broken group, and Widgets once installed is set.
func discoveryServer(t *testing.T, installed *atomic.Bool) *rest.Config {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/api/v1":
			_, _ = io.WriteString(w, `{"resources": [{"name": "nodes", "kind": "Node"}, {"name": "nodes/status", "kind": "Node"},
				{"name": "secrets", "kind": "Secret", "namespaced": true}]}`)
		case r.URL.Path == "/apis/example.com/v1" && installed.Load():
			_, _ = io.WriteString(w, `{"resources": [{"name": "widgets", "kind": "Widget"}]}`)
		case r.URL.Path == "/apis/broken.example.com/v1":
			w.WriteHeader(http.StatusBadGateway)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, QPS: -1}
}

func TestValidate(t *testing.T) {
	const (
		plain    = `{apiVersion: v1, kind: Secret, name: s, uid: "1"}`
		blocking = `{apiVersion: v1, kind: Secret, name: s, uid: "1", blockOwnerDeletion: true}`
		node     = `{apiVersion: v1, kind: Node, name: big, uid: "2", blockOwnerDeletion: true}`
		unknown  = `{apiVersion: example.com/v1, kind: Widget, name: w, uid: "3", blockOwnerDeletion: true}`

		mayDelete, mayBlock = "delete pods/ team/p", "update secrets/finalizers team/s"
	)
	host := kubernetes.NewForConfigOrDie(discoveryServer(t, &atomic.Bool{}))
	for _, tc := range []struct {
		name, old, owners, subresource string
		operation                      admission.Operation // UPDATE if empty
		grants                         []string
		outage                         error
		want                           int32
		mentions                       []string
	}{
		{name: "unchanged", old: blocking, owners: blocking},
		{name: "pod status", owners: blocking, subresource: "status"},
		{name: "create with an owner", operation: admission.Create, owners: plain},
		{name: "add an owner", owners: plain, want: 403, mentions: []string{`delete pods "p"`}},
		{name: "remove an owner", old: plain, want: 403},
		{name: "add an owner with permission", owners: plain, grants: []string{mayDelete}},
		{name: "create blocking", operation: admission.Create, owners: blocking, want: 403,
			mentions: []string{"metadata.ownerReferences[0].blockOwnerDeletion", `update secrets/finalizers "s"`}},
		{name: "create blocking with permission", operation: admission.Create, owners: blocking, grants: []string{mayBlock}},
		{name: "start to block", old: plain, owners: blocking, grants: []string{mayDelete}, want: 403},
		{name: "stop blocking", old: blocking, owners: plain, grants: []string{mayDelete}},
		{name: "a cluster-scoped owner beside one that blocked before", old: blocking, owners: blocking + "," + node,
			grants: []string{mayDelete, "update nodes/finalizers /big"}},
		{name: "every missing permission", owners: blocking + "," + node, want: 403, mentions: []string{"delete pods", "secrets/finalizers", "nodes/finalizers"}},
		{name: "an unknown kind", operation: admission.Create, owners: unknown, want: 403, mentions: []string{`no kind "Widget"`}},
		{name: "an unknown kind, by one who may block anything", operation: admission.Create, owners: unknown, grants: []string{"update */finalizers /*"}},
		{name: "a version that is a path", operation: admission.Create, owners: `{apiVersion: ../api, kind: Node, blockOwnerDeletion: true}`, want: 403},
		{name: "discovery is down", operation: admission.Create, owners: `{apiVersion: broken.example.com/v1, kind: X, blockOwnerDeletion: true}`, want: 503},
		{name: "the authorizer is down", owners: plain, outage: errors.New("timeout"), want: 503},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pod := func(owners string) runtime.Object {
				return plugintest.Decode[corev1.Pod](t, `metadata: {ownerReferences: [`+owners+`]}`)
			}
			var old runtime.Object
			if tc.operation != admission.Create {
				old = pod(tc.old)
			}
			a := admission.NewAttributesRecord(pod(tc.owners), old, schema.GroupVersionKind{}, "team", "p", corev1.SchemeGroupVersion.WithResource("pods"),
				tc.subresource, cmp.Or(tc.operation, admission.Update), nil, false, &user.DefaultInfo{Name: "ann"})
			err := plugintest.Fixture{Client: host, Authorizer: func(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
				if slices.Contains(tc.grants, fmt.Sprintf("%s %s/%s %s/%s", a.GetVerb(), a.GetResource(), a.GetSubresource(), a.GetNamespace(), a.GetName())) {
					return authorizer.DecisionAllow, "", nil
				}
				return authorizer.DecisionNoOpinion, "", tc.outage
			}}.Validate(t, Register, a)
			plugintest.WantStatus(t, err, tc.want, tc.mentions...)
		})
	}
}

func TestAKindIsKnownOnceAnyServerHasIt(t *testing.T) {
	var installed atomic.Bool
	k := newKinds(
		discovery.NewDiscoveryClientForConfigOrDie(discoveryServer(t, &atomic.Bool{})).RESTClient(),
		discovery.NewDiscoveryClientForConfigOrDie(discoveryServer(t, &installed)).RESTClient(),
	)
	for want := range 2 {
		if found, err := k.resources(t.Context(), "example.com/v1", "Widget"); err != nil || len(found) != want {
			t.Errorf("installed = %v: found %v, %v; want %d", installed.Load(), found, err, want)
		}
		installed.Store(true)
	}
}
