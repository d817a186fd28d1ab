package podplugins

import (
	"context"
	"io"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/internal/sample/api"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
)

// shell is a subresource that a client connects to.
type shell struct{}

func (shell) New() runtime.Object                               { return &api.Workload{} }
func (shell) Destroy()                                          {}
func (shell) NewConnectOptions() (runtime.Object, bool, string) { return nil, false, "" }
func (shell) ConnectMethods() []string                          { return []string{http.MethodPost} }

func (shell) Connect(context.Context, string, runtime.Object, rest.Responder) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "connected") }), nil
}

func withExec(sample standalone.API) standalone.API {
	newStorage := sample.NewStorage
	sample.NewStorage = func(getter generic.RESTOptionsGetter) (map[string]map[string]rest.Storage, error) {
		versions, err := newStorage(getter)
		if err == nil {
			versions["v1"]["workloads/exec"], versions["v1"]["workloads/attach"] = shell{}, shell{}
		}
		return versions, err
	}
	return sample
}

func TestDenyEscalatingExec(t *testing.T) {
	c := newTenant(t, shared, "")
	client := kubernetes.NewForConfigOrDie(shared.Admin()).CoreV1().RESTClient()
	plain, hostPID := c.add(workload(app)), c.add(workload(app+`, hostPID: true`))
	for _, subresource := range []string{"exec", "attach"} {
		connect := func(name string) (string, error) {
			result := client.Post().AbsPath("/apis", workloads.Group, "v1/namespaces", c.namespace, "workloads", name, subresource).Do(t.Context())
			body, _ := result.Raw()
			return string(body), result.Error()
		}
		body, err := connect(plain.GetName())
		testkit.Must(t, err)
		testkit.Must(t, differs("connected", body))
		_, err = connect(hostPID.GetName())
		testkit.Must(t, forbidden(err, "spec.template.spec.hostPID: cannot "+subresource))
		_, err = connect("missing")
		testkit.Must(t, forbidden(err, "cannot read the pod"))
	}
}
