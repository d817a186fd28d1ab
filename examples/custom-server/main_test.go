package main

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
)

func TestDatabaseSize(t *testing.T) {
	client := start(t, "--admission-control-config-file=admission.yaml")

	created, err := client.Create(t.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Database",
		"metadata": map[string]any{"name": "orders"},
		"spec":     map[string]any{"engine": "postgres"},
	}}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{"engine": "postgres", "gigabytes": int64(20)}, created.Object["spec"]); diff != "" {
		t.Errorf("spec (-want +got):\n%s", diff)
	}

	_, err = client.Patch(t.Context(), "orders", types.MergePatchType, []byte(`{"spec":{"gigabytes":5}}`), metav1.PatchOptions{})
	if want := "DatabaseSize: spec.gigabytes cannot shrink from 20"; !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a 403 that says %q", err, want)
	}
}

// start runs the program until the test ends, and returns a client of its databases.
func start(t *testing.T, args ...string) dynamic.ResourceInterface {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	if err := free.Close(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	running, stopped := context.WithCancel(context.Background())
	go func() {
		defer stopped()
		if err := run(t.Context(), append(args, "--data-dir="+dir, fmt.Sprint("--secure-port=", free.Addr().(*net.TCPAddr).Port))); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-running.Done() })

	var client dynamic.ResourceInterface
	var last error
	if err := wait.PollUntilContextTimeout(running, 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "admin.kubeconfig"))
		if last = err; err != nil {
			return false, nil
		}
		all := dynamic.NewForConfigOrDie(config)
		client = all.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "databases"}).Namespace("default")
		last = discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
		return last == nil, nil
	}); err != nil {
		t.Fatalf("the server is not ready: %v", last)
	}
	return client
}
