//go:build e2e

package aggregated

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/sample/command"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
)

func TestShippedRBAC(t *testing.T) {
	t.Parallel()
	s, r := newSpace(t, "scan"), ownReplica(t, serverName)
	apply(t, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: %s}, spec: {hard: {count/workloads.sample.vestibule.dev: "5"}}}`, s.name)
	testkit.Must(t, r.Start(t.Context()))
	direct := func(config *rest.Config) *rest.Config {
		config.Host = r.admin.Host
		return config
	}
	s.run(direct(s.account("scan", initializerRole)), "scan", recordCreator)
	// The quota refuses creates until the host's controller has counted.
	testkit.Eventually(t, func() error {
		_, err := s.createOnce(direct(host.User("alice")), "web")
		return err
	})

	if refused := slices.Concat(r.logged(t, "forbid"), r.logged(t, "Forbid")); len(refused) > 0 {
		t.Errorf("the host refused something:\n%s", strings.Join(refused, "\n"))
	}
	if absent := r.logged(t, "The host does not serve"); len(absent) > 0 {
		t.Errorf("the server takes an API for absent:\n%s", strings.Join(absent, "\n"))
	}
}

func TestMissingPermission(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newSpace(t, "scan")
	roles := admin.RbacV1().ClusterRoles()
	shipped, err := roles.Get(ctx, "vestibule:"+serverName, metav1.GetOptions{})
	testkit.Must(t, err)
	grantAllBut := func(resources ...string) {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
		for _, rule := range shipped.DeepCopy().Rules {
			rule.Resources = slices.DeleteFunc(rule.Resources, func(resource string) bool { return slices.Contains(resources, resource) })
			if len(rule.Resources) > 0 {
				role.Rules = append(role.Rules, rule)
			}
		}
		_, err := roles.Update(ctx, role, metav1.UpdateOptions{})
		testkit.Must(t, err)
	}
	grantAllBut("initializerconfigurations", "validatingadmissionpolicies")
	s.account("server", s.name)
	_, err = kubectl.Run(ctx, "create", "rolebinding", s.name, "-n", metav1.NamespaceSystem,
		"--role=extension-apiserver-authentication-reader", "--serviceaccount="+systemNamespace+":"+s.name+"-server")
	testkit.Must(t, err)
	r := ownReplica(t, s.name+"-server")
	r.launch(t)

	refused := func(check, permission string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			_, err := s.createOnce(r.admin, "web")
			return testkit.Refusal(err, http.StatusServiceUnavailable, permission)
		})
		testkit.Must(t, r.says(ctx, "/readyz", "[-]"+check+" failed")())
		testkit.Must(t, r.says(ctx, "/readyz/"+check, permission)())
	}
	refused("initializer-configuration", "list initializerconfigurations.vestibule.dev")
	grantAllBut("validatingadmissionpolicies")
	refused("host-list-watch-validatingadmissionpolicies", "list validatingadmissionpolicies.admissionregistration.k8s.io")
	grantAllBut()
	testkit.Eventually(t, func() error { return r.Ready(ctx) })
	testkit.Eventually(t, s.gated(r.admin, true))
}

// embedderVariable makes the test binary a server with plugins of its own.
const embedderVariable = "VESTIBULE_E2E_EMBEDDER"

// announcer is a plugin that tells the client when it runs.
type announcer struct {
	*admission.Handler
	name string
}

func (p announcer) Validate(ctx context.Context, _ admission.Attributes, _ admission.ObjectInterfaces) error {
	warning.AddWarning(ctx, "", p.name)
	return nil
}

func runEmbedder() int {
	err := command.New(os.Args[1:], func(o *options.AdmissionOptions) {
		for _, name := range []string{"Z", "A"} {
			o.Register(name, func(io.Reader) (admission.Interface, error) {
				return announcer{admission.NewHandler(admission.Create), name}, nil
			}, options.OffByDefault())
		}
	}).ExecuteContext(context.Background())
	if err != nil {
		return 1
	}
	return 0
}

func TestPluginOrder(t *testing.T) {
	t.Parallel()
	s, r := newSpace(t), ownReplica(t, serverName, "--enable-admission-plugins=A,Z")
	var err error
	r.Path, err = os.Executable()
	testkit.Must(t, err)
	r.Env = []string{embedderVariable + "=true"}
	testkit.Must(t, r.Start(t.Context()))

	logged := strings.Join(r.logged(t, "Admission plugins run in this order"), "\n")
	if !regexp.MustCompile(`,Z,A,.*Initializers,.*,ResourceQuota"$`).MatchString(logged) {
		t.Errorf("logged %q, want Z before A, and the quota last", logged)
	}
	result := restClient(r.admin).Post().Namespace(s.name).Resource(workloadResource.Resource).Body(workload("web")).Do(t.Context())
	testkit.Must(t, result.Error())
	var order []string
	for _, w := range result.Warnings() {
		order = append(order, w.Text)
	}
	if fmt.Sprint(order) != "[Z A]" {
		t.Errorf("the plugins ran as %v, want [Z A]", order)
	}
}
