package configuration

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/vestibule/vestibule/internal/configuration"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// follow runs the store of a server that has one resource, and takes its configuration from host.
func follow(t *testing.T, host *rest.Config, resource schema.GroupResource) *configuration.Store {
	t.Helper()
	store, err := configuration.NewStore(configuration.Options{Host: host})
	testkit.Must(t, err)
	c := &server.Config{RESTOptionsGetter: generic.RESTOptions{Decorator: func(*storagebackend.ConfigForResource, string, func(runtime.Object) (string, error),
		func() runtime.Object, func() runtime.Object, storage.AttrFunc, storage.IndexerFuncs, *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		return nil, nil, nil
	}}}
	c.RESTOptionsGetter = store.ObserveStorage(c.RESTOptionsGetter)
	store.ObserveWatches(c)
	options, err := c.RESTOptionsGetter.GetRESTOptions(resource, nil)
	testkit.Must(t, err)
	_, _, err = options.Decorator(nil, "", func(runtime.Object) (string, error) { return "", nil }, func() runtime.Object { return &corev1.ConfigMap{} }, nil, nil, nil, nil)
	testkit.Must(t, err)
	done := make(chan struct{})
	go func() { store.Run(t.Context()); close(done) }()
	t.Cleanup(func() { <-done })
	return store
}

func TestServersShareAStatus(t *testing.T) {
	t.Parallel()
	create(t, oneStep(t, "pets", "a.example, b.example", "cats, dogs", ""))
	for _, resource := range []string{"cats.a.example", "cats.a.example", "dogs.b.example", "eels.a.example"} {
		follow(t, shared.Admin(), schema.ParseGroupResource(resource))
	}
	shows(t, "pets", "True", "InForce", "False", "cats.a.example, dogs.b.example")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestHostThatRefusesTheStatus(t *testing.T) {
	t.Parallel()
	ctx, host := t.Context(), vestibuletest.Start(t, vestibuletest.Config{})
	cats := schema.GroupVersionResource{Group: "a.example", Version: "v1", Resource: "cats"}
	_, err := configurations(host.Admin()).Create(ctx, oneStep(t, "cats", cats.Group, cats.Resource, ""), metav1.CreateOptions{})
	testkit.Must(t, err)
	rbac, name := kubernetes.NewForConfigOrDie(host.Admin()).RbacV1(), metav1.ObjectMeta{Name: "reader"}
	_, err = rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"vestibule.dev"}, Resources: []string{"initializerconfigurations"}, Verbs: []string{"list", "watch"}}}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: name,
		RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "reader"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "reader"}}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	_, err = dynamic.NewForConfigOrDie(host.Admin()).Resource(definitions).Patch(ctx, "initializerconfigurations.vestibule.dev", types.JSONPatchType, []byte(`[
  {"op": "remove", "path": "/spec/versions/0/subresources"},
  {"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status"}]`), metav1.PatchOptions{})
	testkit.Must(t, err)
	testkit.Eventually(t, func() error {
		if _, err := configurations(host.Admin()).Get(ctx, "cats", metav1.GetOptions{}, "status"); !apierrors.IsNotFound(err) {
			return fmt.Errorf("got %w, want no status", err)
		}
		return nil
	})

	for want, config := range map[int]*rest.Config{http.StatusForbidden: host.User("reader"), http.StatusNotFound: host.Admin()} {
		var refused atomic.Bool
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(req *http.Request) (*http.Response, error) {
				response, err := next.RoundTrip(req)
				if err == nil && req.Method == http.MethodPatch && response.StatusCode == want {
					refused.Store(true)
				}
				return response, err
			})
		})
		store := follow(t, config, cats.GroupResource())
		testkit.Eventually(t, func() error {
			if !refused.Load() {
				return fmt.Errorf("no write has got %d", want)
			}
			return nil
		})
		testkit.Must(t, store.Check(nil))
		steps, err := store.Match(ctx, admission.NewAttributesRecord(&corev1.ConfigMap{}, nil, cats.GroupVersion().WithKind("Cat"), "", "tom", cats, "", admission.Create, nil, false, nil), nil, true)
		if err != nil || len(steps) != 1 {
			t.Errorf("after a %d, got %v, %v; want one step", want, steps, err)
		}
	}
}
