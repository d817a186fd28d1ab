// Package test runs the operator, its webhooks and Flux's applier against real servers.
package test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/ssa/utils"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/vestibuletest"
)

const crds = "../config/crd/bases"

var scheme = runtime.NewScheme()

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), examplev1.AddToScheme(scheme)))
	m.Run()
}

func startTestServer(t *testing.T) *vestibuletest.Server {
	return vestibuletest.Start(t, vestibuletest.Config{CRDs: os.DirFS(crds)})
}

func newClient(t *testing.T, config *rest.Config) client.WithWatch {
	t.Helper()
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	must(t, err)
	return c
}

func database(name string, sizeMiB int64) *examplev1.Database {
	return &examplev1.Database{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}, Spec: examplev1.DatabaseSpec{SizeMiB: sizeMiB}}
}

func resize(ctx context.Context, c client.Client, db *examplev1.Database, sizeMiB int64) error {
	patch := client.MergeFrom(db.DeepCopy())
	db.Spec.SizeMiB = sizeMiB
	return c.Patch(ctx, db, patch)
}

func create(t *testing.T, c client.Client, manifests string) {
	t.Helper()
	objects, err := utils.ReadObjects(strings.NewReader(manifests))
	must(t, err)
	for _, object := range objects {
		must(t, c.Create(t.Context(), object))
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	return string(data)
}

// configureWebhooks creates the shipped configuration, and returns the port and the certificate that it expects of the webhooks.
func configureWebhooks(t *testing.T, c client.Client) (port int, certDir string) {
	t.Helper()
	port, certDir = freePort(t), t.TempDir()
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(certDir, "tls.crt"), certificate, 0o600))
	must(t, os.WriteFile(filepath.Join(certDir, "tls.key"), key, 0o600))
	fill := strings.NewReplacer(":9443", fmt.Sprint(":", port), "CA_BUNDLE", base64.StdEncoding.EncodeToString(certificate))
	create(t, c, fill.Replace(read(t, "../config/webhook/manifests.yaml")))
	return port, certDir
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// background runs f, which must return nil once the test's context has ended.
func background(t *testing.T, f func(context.Context) error) {
	result := make(chan error, 1)
	go func() { result <- f(t.Context()) }()
	t.Cleanup(func() { must(t, <-result) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func refused(t *testing.T, err error, cause metav1.CauseType, text string) {
	t.Helper()
	if !apierrors.HasStatusCause(err, cause) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want the cause %s and %q", err, cause, text)
	}
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return condition(), nil }) != nil {
		t.Fatalf("it never came about that %s", what)
	}
}
