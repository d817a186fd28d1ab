// Package podplugins tests the pod and claim plugins through a real server.
package podplugins

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"

	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

// shared has all the plugins but InitialResources.
var shared *vestibuletest.Server

func TestMain(m *testing.M) {
	var err error
	shared, err = vestibuletest.New(vestibuletest.Config{
		APIs:      []standalone.API{withExec(sample.API())},
		Admission: sample.ConfigureAdmission,
		CRDs:      os.DirFS("testdata/crds"),
		Args: []string{
			"--enable-admission-plugins=AlwaysPullImages,DefaultTolerationSeconds,LimitPodHardAntiAffinity,LimitRanger," +
				"PodTolerationRestriction,PodPreset,SecurityContextDeny,DenyEscalatingExec,DefaultStorageClass",
			"--default-unreachable-toleration-seconds=60",
			"--admission-control-config-file=testdata/admission.yaml",
		},
	})
	if err == nil {
		m.Run()
		err = shared.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var workloads = samplev1.SchemeGroupVersion.WithResource("workloads")

// tenant is a client with a namespace of its own.
type tenant struct {
	t         *testing.T
	client    dynamic.Interface
	namespace string
	warnings  chan string
}

func newTenant(t *testing.T, server *vestibuletest.Server, annotations string) *tenant {
	c := &tenant{t: t, namespace: "test-" + rand.String(8), warnings: make(chan string, 1000)}
	config := server.Admin()
	config.WarningHandler = c
	c.client = dynamic.NewForConfigOrDie(config)
	c.add(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + c.namespace + `, annotations: {` + annotations + `}}}`)
	return c
}

func (c *tenant) HandleWarningHeader(_ int, _, text string) { c.warnings <- text }

func (c *tenant) warned(want string) error {
	var got []string
	for len(c.warnings) > 0 {
		got = append(got, <-c.warnings)
	}
	if !strings.Contains(strings.Join(got, "\n"), want) {
		return fmt.Errorf("got warnings %q, want %q", got, want)
	}
	return nil
}

// create sends a manifest. One that has no name is created in the tenant's namespace, under a new name.
func (c *tenant) create(text string) (*unstructured.Unstructured, error) {
	obj := decode[unstructured.Unstructured](c.t, text)
	if obj.GetName() == "" {
		obj.SetName("test-" + rand.String(8))
		obj.SetNamespace(c.namespace)
	}
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	return c.client.Resource(resource).Namespace(obj.GetNamespace()).Create(c.t.Context(), obj, metav1.CreateOptions{})
}

func (c *tenant) add(text string) *unstructured.Unstructured {
	c.t.Helper()
	obj, err := c.create(text)
	testkit.Must(c.t, err)
	return obj
}

func (c *tenant) workloads() dynamic.ResourceInterface {
	return c.client.Resource(workloads).Namespace(c.namespace)
}

// workload returns a manifest with the given fields of a pod spec.
func workload(pod string) string {
	return `{apiVersion: sample.vestibule.dev/v1, kind: Workload, spec: {template: {spec: {` + pod + `}}}}`
}

// app is the one container of most workloads.
const app = `containers: [{name: app, image: "app:1"}]`

func typed(t *testing.T, obj *unstructured.Unstructured) *samplev1.Workload {
	w := &samplev1.Workload{}
	testkit.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, w))
	return w
}

// admits creates workloads until the part of one that pick returns is as wanted: a cache may be behind.
func admits[T any](c *tenant, text string, pick func(*corev1.PodSpec) T, want string) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		obj, err := c.create(text)
		if err != nil {
			return err
		}
		return differs(*decode[T](c.t, want), pick(&typed(c.t, obj).Spec.Template.Spec))
	})
}

func (c *tenant) refuses(text, message string) {
	c.t.Helper()
	testkit.Eventually(c.t, func() error {
		_, err := c.create(text)
		return forbidden(err, message)
	})
}

func forbidden(err error, message string) error {
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), message) {
		return fmt.Errorf("got error %v, want a 403 with %q", err, message) //nolint:errorlint // It may be nil.
	}
	return nil
}

func differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	testkit.Must(t, manifest.Decode(strings.NewReader(text), value))
	return value
}

func writeFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "config.yaml")
	testkit.Must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// addForTest adds an object that affects other tenants, until the test ends.
func (c *tenant) addForTest(text string) *unstructured.Unstructured {
	c.t.Helper()
	obj := c.add(text)
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	c.t.Cleanup(func() {
		testkit.Must(c.t, c.client.Resource(resource).Delete(context.Background(), obj.GetName(), metav1.DeleteOptions{}))
	})
	return obj
}
