// Package standalone_test tests the standalone server through its API, with real etcd.
package standalone_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

// The tests share this server, unless they stop one or need other flags.
var (
	shared *vestibuletest.Server
	admin  client
)

func TestMain(m *testing.M) {
	var err error
	shared, err = vestibuletest.New(vestibuletest.Config{
		APIs: []standalone.API{sample.API()},
		CRDs: os.DirFS("testdata/crds"),
		Args: []string{"--token-auth-file=testdata/tokens.csv"},
	})
	if err != nil {
		log.Fatal(err)
	}
	admin = newClient(shared.Admin())
	code := m.Run()
	if err := shared.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// client is a typed client that can also send manifests.
type client struct {
	*kubernetes.Clientset
	dynamic dynamic.Interface
}

func newClient(config *rest.Config) client {
	return client{kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)}
}

func withToken(config *rest.Config, token string) client {
	config.BearerToken = token
	return newClient(config)
}

func (c client) resource(obj *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return c.dynamic.Resource(resource).Namespace(obj.GetNamespace())
}

func (c client) create(t *testing.T, obj *unstructured.Unstructured, dryRun ...string) (*unstructured.Unstructured, error) {
	return c.resource(obj).Create(t.Context(), obj, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
}

// try sends a create through every stage but storage.
func (c client) try(t *testing.T, obj *unstructured.Unstructured) error {
	_, err := c.create(t, obj, metav1.DryRunAll)
	return err
}

func (c client) get(t *testing.T, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.resource(obj).Get(t.Context(), obj.GetName(), metav1.GetOptions{})
}

func (c client) mustCreate(t *testing.T, obj *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	created, err := c.create(t, obj)
	testkit.Must(t, err)
	return created
}

// install creates an object on the shared server for the length of a test.
func install(t *testing.T, obj *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	created := admin.mustCreate(t, obj)
	t.Cleanup(func() {
		if err := admin.resource(obj).Delete(context.Background(), obj.GetName(), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			t.Error(err)
		}
	})
	return created
}

func (c client) newNamespace(t *testing.T) string {
	t.Helper()
	ns, err := c.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	return ns.Name
}

// object parses a manifest. It panics on a mistake in the test.
func object(format string, args ...any) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), obj); err != nil {
		panic(err)
	}
	return obj
}

func configMap(namespace, name string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %q, name: %q}}`, namespace, name)
}

func widget(namespace, name string) *unstructured.Unstructured {
	return object(`{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: %q, name: %q}, spec: {size: 1}}`, namespace, name)
}

func workload(namespace, name, image string) *unstructured.Unstructured {
	return object(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, metadata: {namespace: %q, name: %q},
 spec: {template: {spec: {containers: [{name: main, image: %q}]}}}}`, namespace, name, image)
}

func (c client) awaitGone(t *testing.T, obj *unstructured.Unstructured) {
	t.Helper()
	testkit.Eventually(t, func() error {
		_, err := c.get(t, obj)
		return testkit.Refusal(err, 404, "")
	})
}
