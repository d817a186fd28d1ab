package standalone_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestRestartKeepsEverything(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my données #1 100%", strings.Repeat("long ", 40)+"path")
	s := vestibuletest.Start(t, vestibuletest.Config{DataDir: dir, APIs: []standalone.API{sample.API()}})
	for _, name := range []string{"admin.kubeconfig", "admin.token", "serving.key"} {
		info, err := os.Stat(filepath.Join(dir, name))
		testkit.Must(t, err)
		if mode := info.Mode().Perm(); mode != 0o600 {
			t.Errorf("%s has mode %o, want 600", name, mode)
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig())
	testkit.Must(t, err)
	config.QPS = -1
	c := newClient(config)

	ns, doomed := c.newNamespace(t), c.newNamespace(t)
	c.mustCreate(t, definition(t, "example.com"))
	testkit.Eventually(t, func() error { return c.try(t, widget(ns, "a")) })
	var before []*unstructured.Unstructured
	for _, obj := range []*unstructured.Unstructured{
		configMap(ns, "a"), widget(ns, "a"), workload(ns, "a", "a:1"), binding(ns, "hana", "ClusterRole", "cluster-admin"),
	} {
		before = append(before, c.mustCreate(t, obj))
	}
	c.mustCreate(t, widget(doomed, "a"))
	watch, err := c.CoreV1().ConfigMaps(ns).Watch(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	defer watch.Stop()
	deleteNamespace(t, c, doomed)

	testkit.Must(t, s.Restart())
	for _, want := range before {
		got, err := newClient(s.User("hana")).get(t, want)
		testkit.Must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
	}
	c.awaitGone(t, namespace(doomed))
}

func TestBrokenAdmissionCanBeRemoved(t *testing.T) {
	t.Parallel()
	s := vestibuletest.Start(t, vestibuletest.Config{})
	c := newClient(s.Admin())
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	const everything = `[{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"]}]`
	hook := c.mustCreate(t, webhook("Mutating", `clientConfig: {url: "`+untrusted.URL+`"}, rules: `+everything))
	c.mustCreate(t, validatingPolicy("nothing", `matchConstraints: {resourceRules: `+everything+`}, validations: [{expression: "false"}]`))
	policy := c.mustCreate(t, validatingBinding("nothing", ""))

	testkit.Must(t, s.Restart())
	testkit.Must(t, testkit.Refusal(c.try(t, configMap("default", "a")), 500, "failed calling webhook"))
	_, err := whoami(t, c)
	testkit.Must(t, err)
	removeHook := func() error { return c.resource(hook).Delete(t.Context(), hook.GetName(), metav1.DeleteOptions{}) }
	testkit.Must(t, testkit.Refusal(removeHook(), 422, "failed expression: false"))
	testkit.Must(t, c.resource(policy).Delete(t.Context(), policy.GetName(), metav1.DeleteOptions{}))
	testkit.Eventually(t, removeHook)
	testkit.Eventually(t, func() error { return c.try(t, configMap("default", "a")) })
}

func TestTwoReplicas(t *testing.T) {
	t.Parallel()
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(t.TempDir(), "etcd"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })

	// They start together, so they race to make the initial objects.
	var (
		replicas [2]*vestibuletest.Server
		started  = make(chan error)
	)
	for i := range replicas {
		go func() {
			var err error
			replicas[i], err = vestibuletest.New(vestibuletest.Config{Args: []string{"--etcd-servers=" + etcd.URL()}})
			started <- err
		}()
	}
	errs := []error{<-started, <-started}
	for i, s := range replicas {
		if s != nil {
			defer func() { testkit.Must(t, s.Stop()) }()
		}
		testkit.Must(t, errs[i])
	}
	a, b := newClient(replicas[0].Admin()), newClient(replicas[1].Admin())

	ns := a.newNamespace(t)
	a.mustCreate(t, definition(t, "example.com"))
	a.mustCreate(t, binding(ns, "ivan", "ClusterRole", "cluster-admin"))
	ivan := newClient(replicas[1].User("ivan"))
	testkit.Eventually(t, func() error { return ivan.try(t, widget(ns, "a")) })
	want := ivan.mustCreate(t, widget(ns, "a"))
	testkit.Eventually(t, func() error { return a.try(t, widget(ns, "b")) })
	got, err := a.get(t, want)
	testkit.Must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-one replica +the other):\n%s", diff)
	}

	deleteNamespace(t, a, ns)
	testkit.Must(t, replicas[0].Stop())
	b.awaitGone(t, namespace(ns))
	_, err = b.get(t, want)
	testkit.Must(t, testkit.Refusal(err, 404, "not found"))
}
