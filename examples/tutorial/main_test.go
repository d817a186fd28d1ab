package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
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
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
)

// serveVariable turns the test binary into the program, so that main runs just as the page has it.
const serveVariable = "TUTORIAL_SERVE"

func TestMain(m *testing.M) {
	if os.Getenv(serveVariable) != "" {
		main()
		return
	}
	m.Run()
}

// TestTutorial takes the steps of docs/tutorial.md.
func TestTutorial(t *testing.T) {
	ctx, config := t.Context(), start(t)
	resource := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "databases"}
	client := dynamic.NewForConfigOrDie(config).Resource(resource).Namespace("default")
	wantSpec := func(obj *unstructured.Unstructured, err error, want map[string]any) {
		t.Helper()
		check(t, err)
		if diff := cmp.Diff(want, obj.Object["spec"]); diff != "" {
			t.Errorf("spec (-want +got):\n%s", diff)
		}
	}
	wantRefusal := func(err error, want string) {
		t.Helper()
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a 403 that says %q", err, want)
		}
	}
	variant := func(name, engine string, gigabytes int64) *unstructured.Unstructured {
		obj := read(t, "orders.yaml")
		obj.SetName(name)
		obj.Object["spec"] = map[string]any{"engine": engine, "gigabytes": gigabytes}
		return obj
	}

	created, err := client.Create(ctx, read(t, "orders.yaml"), metav1.CreateOptions{})
	wantSpec(created, err, map[string]any{"engine": "postgres", "gigabytes": int64(10)})
	_, err = client.Patch(ctx, "orders", types.MergePatchType, []byte(`{"spec":{"gigabytes":5}}`), metav1.PatchOptions{})
	wantRefusal(err, "DatabaseSize: a database cannot shrink")
	check(t, client.Delete(ctx, "orders", metav1.DeleteOptions{}))

	_, err = dynamic.NewForConfigOrDie(config).Resource(v1alpha1.InitializerConfigurations).Create(ctx, read(t, "configuration.yaml"), metav1.CreateOptions{})
	check(t, err)
	created, err = client.Create(ctx, variant("orders", "postgres", 1), metav1.CreateOptions{})
	wantSpec(created, err, map[string]any{"engine": "postgres", "gigabytes": int64(1), "host": "orders.db.example.com"})
	_, err = client.Create(ctx, variant("legacy", "oracle", 1), metav1.CreateOptions{})
	wantRefusal(err, "only postgres is on offer")

	optedIn := dynamic.NewForConfigOrDie(initialization.OptIn(config)).Resource(resource).Namespace("default")
	_, err = optedIn.Create(ctx, variant("slow", "postgres", 1000), metav1.CreateOptions{})
	check(t, err)
	await(t, func(ctx context.Context) error {
		_, err := client.Get(ctx, "slow", metav1.GetOptions{})
		if err == nil || !strings.Contains(err.Error(), "allocating the disk") {
			return fmt.Errorf("a GET does not report the progress: %w", err)
		}
		return nil
	})
	list, err := client.List(ctx, metav1.ListOptions{})
	check(t, err)
	if len(list.Items) != 1 || list.Items[0].GetName() != "orders" {
		t.Errorf("the list has %v, want only orders", list.Items)
	}
}

// start runs the program in an empty folder until the test ends.
func start(t *testing.T) (config *rest.Config) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	check(t, free.Close())
	program, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), program, fmt.Sprint("--secure-port=", free.Addr().(*net.TCPAddr).Port))
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), serveVariable+"=1"), t.Output()
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
	check(t, cmd.Start())
	t.Cleanup(func() {
		if err := cmd.Wait(); !cmd.ProcessState.Success() {
			t.Errorf("the server ended with %v", err)
		}
	})
	await(t, func(ctx context.Context) error {
		if config, err = clientcmd.BuildConfigFromFlags("", filepath.Join(cmd.Dir, ".vestibule", "admin.kubeconfig")); err != nil {
			return err
		}
		return discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	return config
}

func read(t *testing.T, file string) *unstructured.Unstructured {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	obj := &unstructured.Unstructured{}
	check(t, yaml.Unmarshal(text, obj))
	return obj
}

func await(t *testing.T, try func(context.Context) error) {
	t.Helper()
	var last error
	if wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		last = try(ctx)
		return last == nil, nil
	}) != nil {
		t.Fatal(last)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
