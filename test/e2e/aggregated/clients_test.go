//go:build e2e

package aggregated

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
)

const patience = 2 * time.Minute

var (
	scheme           = sample.NewScheme()
	workloadResource = samplev1.SchemeGroupVersion.WithResource("workloads")
	dryRun           = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
)

type workloadClient = *gentype.ClientWithList[*samplev1.Workload, *samplev1.WorkloadList]

func restClient(config *rest.Config) *rest.RESTClient {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &samplev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.RESTClientFor(config)
	utilruntime.Must(err)
	return client
}

func workloads(config *rest.Config, namespace string) workloadClient {
	return gentype.NewClientWithList(workloadResource.Resource, restClient(config), runtime.NewParameterCodec(scheme), namespace,
		func() *samplev1.Workload { return &samplev1.Workload{} }, func() *samplev1.WorkloadList { return &samplev1.WorkloadList{} })
}

func workload(name string) *samplev1.Workload {
	w := &samplev1.Workload{ObjectMeta: metav1.ObjectMeta{Name: name}}
	w.SetGroupVersionKind(samplev1.SchemeGroupVersion.WithKind("Workload"))
	w.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "example.com/app:1"}}
	return w
}

// space is a namespace of one test. Alice may edit its workloads.
type space struct {
	t    *testing.T
	name string
	// alice is an ordinary client. All is the administrator, who sees pending objects and whose creates return at once.
	alice, all workloadClient
	steps      []string
}

// newSpace makes a namespace whose workloads wait for one initializer for each step.
func newSpace(t *testing.T, steps ...string) *space {
	t.Helper()
	name := strings.ToLower(strings.NewReplacer("Test", "", "/", "-", "_", "-").Replace(t.Name()))
	s := &space{t: t, name: name, steps: steps, alice: workloads(host.User("alice"), name), all: workloads(initialization.OptIn(host.Admin()), name)}
	apply(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: alice, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vestibule:workload-editor"}
subjects: [{kind: User, name: alice}]`, name)
	if len(steps) > 0 {
		s.configure()
	}
	return s
}

// initializer returns the full name of a step. It is the test's own, since an initializer watches every namespace.
func (s *space) initializer(step string) string { return step + "." + s.name + ".test" }

func (s *space) selector() string {
	return "{matchLabels: {kubernetes.io/metadata.name: " + s.name + "}}"
}

func (s *space) configure() {
	s.t.Helper()
	var entries string
	for _, step := range s.steps {
		entries += fmt.Sprintf(`
- name: %s
  rules: [{apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}]
  namespaceSelector: %s`, s.initializer(step), s.selector())
	}
	apply(s.t, "apiVersion: vestibule.dev/v1alpha1\nkind: InitializerConfiguration\nmetadata: {name: %s}\ninitializers:%s", s.name, entries)
	testkit.Eventually(s.t, s.gated(host.User("alice"), true))
}

// gated returns a check, by dry run, that a server admits a create and would hold it, or would not.
func (s *space) gated(server *rest.Config, want bool) func() error {
	return func() error {
		result := restClient(server).Post().Namespace(s.name).Resource(workloadResource.Resource).
			Param("dryRun", metav1.DryRunAll).Body(workload("probe")).Do(s.t.Context())
		gated := slices.ContainsFunc(result.Warnings(), func(w utilnet.WarningHeader) bool { return strings.Contains(w.Text, "initializers would run") })
		err := result.Error()
		if err == nil && gated != want {
			return fmt.Errorf("a create is gated: %t, want %t", !want, want)
		}
		return err
	}
}

// createOnce does not retry, so that the caller sees every refusal.
func (s *space) createOnce(server *rest.Config, name string) (*samplev1.Workload, error) {
	w := &samplev1.Workload{}
	result := restClient(server).Post().Namespace(s.name).Resource(workloadResource.Resource).Body(workload(name)).MaxRetries(0).Do(s.t.Context())
	return w, result.Into(w)
}

// createPending creates a workload, and returns while it is pending.
func (s *space) createPending(w *samplev1.Workload) *samplev1.Workload {
	s.t.Helper()
	w, err := s.all.Create(s.t.Context(), w, metav1.CreateOptions{})
	testkit.Must(s.t, err)
	if !initialization.IsPending(w) {
		s.t.Fatalf("%s is not pending", w.Name)
	}
	return w
}

func (s *space) get(name string) (*samplev1.Workload, error) {
	return s.all.Get(s.t.Context(), name, metav1.GetOptions{})
}

// await returns the workload once it exists, pending or not.
func (s *space) await(name string) (w *samplev1.Workload) {
	s.t.Helper()
	testkit.Eventually(s.t, func() (err error) {
		w, err = s.get(name)
		return err
	})
	return w
}

func (s *space) awaitGone(name string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if _, err := s.get(name); !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("%s is not gone", name), err)
		}
		return nil
	})
}

// complete finishes a step by hand, as the given user.
func (s *space) complete(user *rest.Config, name, step string) error {
	client := workloads(initialization.OptIn(user), s.name)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		w, err := client.Get(s.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := initialization.Complete(w, s.initializer(step)); err != nil {
			return err
		}
		_, err = client.Update(s.t.Context(), w, metav1.UpdateOptions{})
		return err
	})
}

// account makes a service account, where the shipped FlowSchema expects initializers, and binds it to a role.
func (s *space) account(name, role string) *rest.Config {
	s.t.Helper()
	name = s.name + "-" + name
	apply(s.t, `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s, namespace: %[2]s}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[3]q}
subjects: [{kind: ServiceAccount, name: %[1]s, namespace: %[2]s}]`, name, systemNamespace, role)
	config, err := host.ServiceAccount(s.t.Context(), systemNamespace, name)
	testkit.Must(s.t, err)
	return config
}

const initializerRole = "vestibule:workload-initializer"

// run runs an initializer until the test ends.
func (s *space) run(config *rest.Config, step string, initialize runner.Func[samplev1.Workload], options ...runner.Option) {
	result := inBackground(func() error {
		return runner.Run(s.t.Context(), config, runner.New(s.initializer(step), workloadResource, initialize, options...))
	})
	s.t.Cleanup(func() {
		if err := <-result; err != nil && !errors.Is(err, context.Canceled) {
			s.t.Error(err)
		}
	})
}

const creatorAnnotation = "example.com/creator"

func recordCreator(_ context.Context, req *runner.Request, w *samplev1.Workload) error {
	metav1.SetMetaDataAnnotation(&w.ObjectMeta, creatorAnnotation, fmt.Sprint(req.Creator.Username, req.Creator.Groups))
	return nil
}

// apply does not prune or wait. What it makes stays until the host stops.
func apply(t *testing.T, format string, args ...any) {
	t.Helper()
	_, err := kubectl.RunWithInput(t.Context(), "---\n"+fmt.Sprintf(format, args...), "apply", "--server-side", "--validate=false", "-f", "-")
	testkit.Must(t, err)
}

func caBundle() string { return base64.StdEncoding.EncodeToString(host.CA.PEM) }

func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// storedAs returns the details of a 504 for an object that goes on waiting, and nil for any other outcome.
func storedAs(err error) *metav1.StatusDetails {
	var status apierrors.APIStatus
	if errors.As(err, &status) && apierrors.IsTimeout(err) && apierrors.HasStatusCause(err, initialization.CauseUninitialized) {
		return status.Status().Details
	}
	return nil
}
