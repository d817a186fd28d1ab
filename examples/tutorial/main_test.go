package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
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
	variant := func(name, engine string, gigabytes int64) *unstructured.Unstructured {
		obj := read(t, "orders.yaml")
		obj.SetName(name)
		obj.Object["spec"] = map[string]any{"engine": engine, "gigabytes": gigabytes}
		return obj
	}

	created, err := client.Create(ctx, read(t, "orders.yaml"), metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Equal[any](t, "the spec", map[string]any{"engine": "postgres", "gigabytes": int64(10)}, created.Object["spec"])
	_, err = client.Patch(ctx, "orders", types.MergePatchType, []byte(`{"spec":{"gigabytes":5}}`), metav1.PatchOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusForbidden, "DatabaseSize: a database cannot shrink"))
	testkit.Must(t, client.Delete(ctx, "orders", metav1.DeleteOptions{}))

	_, err = dynamic.NewForConfigOrDie(config).Resource(v1alpha1.InitializerConfigurations).Create(ctx, read(t, "configuration.yaml"), metav1.CreateOptions{})
	testkit.Must(t, err)
	created, err = client.Create(ctx, variant("orders", "postgres", 1), metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Equal[any](t, "the spec", map[string]any{"engine": "postgres", "gigabytes": int64(1), "host": "orders.db.example.com"}, created.Object["spec"])
	_, err = client.Create(ctx, variant("legacy", "oracle", 1), metav1.CreateOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusForbidden, "only postgres is on offer"))

	optedIn := dynamic.NewForConfigOrDie(initialization.OptIn(config)).Resource(resource).Namespace("default")
	_, err = optedIn.Create(ctx, variant("slow", "postgres", 1000), metav1.CreateOptions{})
	testkit.Must(t, err)
	testkit.Eventually(t, func() error {
		_, err := client.Get(ctx, "slow", metav1.GetOptions{})
		return testkit.Refusal(err, http.StatusTooEarly, "allocating the disk")
	})
	list, err := client.List(ctx, metav1.ListOptions{})
	testkit.Must(t, err)
	if len(list.Items) != 1 || list.Items[0].GetName() != "orders" {
		t.Errorf("the list has %v, want only orders", list.Items)
	}
}

// start runs the program in an empty folder until the test ends.
func start(t *testing.T) (config *rest.Config) {
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testkit.Must(t, err)
	testkit.Must(t, free.Close())
	program, err := os.Executable()
	testkit.Must(t, err)
	cmd := exec.CommandContext(t.Context(), program, fmt.Sprint("--secure-port=", free.Addr().(*net.TCPAddr).Port))
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), serveVariable+"=1"), t.Output()
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() {
		if err := cmd.Wait(); !cmd.ProcessState.Success() {
			t.Errorf("the server ended with %v", err)
		}
	})
	testkit.Eventually(t, func() error {
		if config, err = clientcmd.BuildConfigFromFlags("", filepath.Join(cmd.Dir, ".vestibule", "admin.kubeconfig")); err != nil {
			return err
		}
		return discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	return config
}

func read(t *testing.T, file string) *unstructured.Unstructured {
	t.Helper()
	text, err := os.ReadFile(file)
	testkit.Must(t, err)
	obj := &unstructured.Unstructured{}
	testkit.Must(t, yaml.Unmarshal(text, obj))
	return obj
}
