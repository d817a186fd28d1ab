package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// echo answers a create with its object and stores nothing, as a review does.
type echo struct{}

func (echo) New() runtime.Object     { return &api.Workload{} }
func (echo) Destroy()                {}
func (echo) NamespaceScoped() bool   { return true }
func (echo) GetSingularName() string { return "workload" }

func (echo) Create(ctx context.Context, obj runtime.Object, validate rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	return obj, validate(ctx, obj)
}

// The standalone server's own reviews would show nothing here, since they skip admission.
func TestResourceWithoutStorage(t *testing.T) {
	t.Parallel()
	config := serverConfig()
	config.APIs[0].NewStorage = func(generic.RESTOptionsGetter) (map[string]map[string]rest.Storage, error) {
		return map[string]map[string]rest.Storage{"v1": {workloads.resource: echo{}}}, nil
	}
	s := (&scene{t: t, namespace: "default", kind: workloads}).on(vestibuletest.Start(t, config))

	s.as(kind{apiVersion: workloads.apiVersion, resource: "'*'"}).configure("wildcard", stepA)
	s.configure("named", stepB)
	var reply response
	await := func(code int) {
		testkit.Until(t, fmt.Sprint("a create gets ", code), func() bool { reply = s.admin.post(s.path(), s.manifest("one")); return reply.code == code })
	}
	await(http.StatusForbidden)
	reply.want(http.StatusForbidden, stepB, "does not store it")

	// The wildcard came first, so it is in force by now.
	s.admin.delete(configurations + "/named").want(http.StatusOK)
	await(http.StatusCreated)
	testkit.Equal(t, "the annotations", nil, reply.object().GetAnnotations())
}
