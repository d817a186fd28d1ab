package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestPinDigests(t *testing.T) {
	current, older := "sha256:"+strings.Repeat("a", 64), "sha256:"+strings.Repeat("b", 64)
	var recovered atomic.Bool
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/v2/flaky/manifests/1":
			if !recovered.Swap(true) {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			fallthrough
		case "/v2/team/web/manifests/1.0", "/v2/web/manifests/latest":
			w.Header().Set("Docker-Content-Digest", current)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer mock.Close()
	host := mock.Listener.Addr().String()

	server := vestibuletest.Start(t, vestibuletest.Config{APIs: []standalone.API{sample.API()}, Args: []string{"--initializer-config=configuration.yaml"}})
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- run(ctx, server.Kubeconfig(), mock.URL) }()
	defer func() {
		cancel()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	}()
	client := dynamic.NewForConfigOrDie(server.Admin()).Resource(workloads).Namespace(metav1.NamespaceDefault)

	for _, test := range []struct{ image, want, rejection string }{
		{image: host + "/team/web:1.0", want: host + "/team/web:1.0@" + current},
		{image: host + "/web", want: host + "/web@" + current},
		{image: host + "/flaky:1", want: host + "/flaky:1@" + current},
		{image: host + "/web@" + older, want: host + "/web@" + older},
		{image: host + "/team/web:9", rejection: "does not exist"},
		{image: host + "/team/../web", rejection: "is not of the form"},
		{image: "web:1.0", rejection: "is not of the form"},
	} {
		created, err := client.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "sample.vestibule.dev/v1", "kind": "Workload",
			"metadata": map[string]any{"generateName": "web-"},
			"spec":     spec(test.image),
		}}, metav1.CreateOptions{})
		switch {
		case test.rejection != "":
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), test.rejection) {
				t.Errorf("%s: got %v, want a 403 with %q", test.image, err, test.rejection)
			}
		case err != nil:
			t.Errorf("%s: %v", test.image, err)
		default:
			if diff := cmp.Diff(spec(test.want), created.Object["spec"]); diff != "" {
				t.Errorf("%s: spec (-want +got):\n%s", test.image, diff)
			}
		}
	}
}

func spec(image string) map[string]any {
	containers := func(name string) []any {
		return []any{map[string]any{"name": name, "image": image, "imagePullPolicy": "Always", "resources": map[string]any{},
			"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}}
	}
	return map[string]any{"replicas": int64(3), "template": map[string]any{
		"metadata": map[string]any{},
		"spec": map[string]any{"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler", "securityContext": map[string]any{},
			"terminationGracePeriodSeconds": int64(30), "initContainers": containers("setup"), "containers": containers("app")},
	}}
}
