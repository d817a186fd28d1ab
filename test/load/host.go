package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

const (
	systemNamespace = "vestibule-system"
	serverName      = "sample-apiserver"
	hostStep        = "step1.example.com"

	overlay = `
resources: [%q]
patches:
- target: {kind: APIService}
  patch: |
    - {op: add, path: /spec/caBundle, value: %s}
    - {op: replace, path: /spec/service/port, value: %d}
- target: {kind: Service}
  patch: |
    - {op: replace, path: /spec, value: {type: ExternalName, externalName: localhost}}
`
	// hostObjects give the creator and the initializer the shipped roles, since an administrator needs no access review.
	hostObjects = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: initializer, namespace: vestibule-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: creator, namespace: default}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: initializer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vestibule:workload-initializer"}
subjects: [{kind: ServiceAccount, name: initializer, namespace: vestibule-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: creator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vestibule:workload-editor"}
subjects: [{kind: ServiceAccount, name: creator, namespace: default}]
---
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: load}
initializers:
- name: ` + hostStep + `
  rules: [{apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]
  objectSelector: {matchLabels: {gated: "true"}}
`
)

// behindHost compares gated creates with others, through one host to one sample server that is installed from deploy/.
func (b *bench) behindHost(ctx context.Context) error {
	return b.with(ctx, func(ctx context.Context, servers []*server) error {
		gated := servers[0]
		plain := &server{client: gated.client, processes: gated.processes}
		before, err := gated.accessReviews(ctx)
		if err != nil {
			return err
		}
		made, err := b.compareRates(ctx, "1 on the runner behind 1.34, against not gated", []*server{gated, plain},
			func(s *server) error { return s.createWorkload(ctx, s == gated) })
		if err != nil {
			return err
		}
		after, err := gated.accessReviews(ctx)
		b.results[len(b.results)-1].note += fmt.Sprintf("; %d access reviews for %d steps", after-before, made[0])
		return errors.Join(err, plain.errors.err())
	}, aggregated)
}

func aggregated(ctx context.Context, s *server, dir string) error {
	host, err := s.startKubernetes(ctx, dir, "")
	if err != nil {
		return err
	}
	port, err := cluster.FreePort()
	if err != nil {
		return err
	}
	if err := install(ctx, host, port); err != nil {
		return err
	}
	if err := s.startReplica(ctx, host, port); err != nil {
		return err
	}
	initializer, initializerErr := host.ServiceAccount(ctx, systemNamespace, "initializer")
	creator, creatorErr := host.ServiceAccount(ctx, metav1.NamespaceDefault, "creator")
	if err := errors.Join(initializerErr, creatorErr); err != nil {
		return err
	}
	if s.client, err = newClient(creator); err != nil {
		return err
	}
	if err := eventually(ctx, func() error { return s.createWorkload(ctx, false) }); err != nil {
		return err
	}
	s.background(ctx, func(ctx context.Context) error {
		return runner.Run(ctx, ownConnection(initializer), runner.New(hostStep, samplev1.SchemeGroupVersion.WithResource("workloads"),
			func(_ context.Context, _ *runner.Request, w *samplev1.Workload) error {
				w.Annotations[work.Key] = hostStep
				return nil
			}))
	})
	return eventually(ctx, func() error { return s.createWorkload(ctx, true) })
}

// install applies deploy/, with a Service that leads to a local port.
func install(ctx context.Context, host *cluster.Cluster, port int) error {
	root, rootErr := cluster.ModuleRoot(ctx)
	dir, dirErr := filepath.EvalSymlinks(host.Dir)
	base, baseErr := filepath.Rel(dir, filepath.Join(root, "deploy"))
	kubectl, kubectlErr := host.Kubectl(host.Admin())
	if err := errors.Join(rootErr, dirErr, baseErr, kubectlErr); err != nil {
		return err
	}
	text := fmt.Appendf(nil, overlay, base, base64.StdEncoding.EncodeToString(host.CA.PEM), port)
	if err := os.WriteFile(filepath.Join(dir, "kustomization.yaml"), text, 0o600); err != nil {
		return err
	}
	if _, err := kubectl.Run(ctx, "apply", "--validate=false", "-k", dir); err != nil {
		return err
	}
	return eventually(ctx, func() error {
		_, err := kubectl.RunWithInput(ctx, hostObjects, "apply", "--validate=false", "-f", "-")
		return err
	})
}

// startReplica stands in for the Deployment's pod, with an etcd of its own.
func (s *server) startReplica(ctx context.Context, host *cluster.Cluster, port int) error {
	program, programErr := cluster.Build(ctx, "test/load/server")
	identity, identityErr := host.ServiceAccount(ctx, systemNamespace, serverName)
	serving, servingErr := host.CA.Serving(serverName, serverName+"."+systemNamespace+".svc")
	admin, adminErr := host.CA.Client("admin", "system:masters")
	if err := errors.Join(programErr, identityErr, servingErr, adminErr); err != nil {
		return err
	}
	kubeconfig, err := host.Kubeconfig(identity)
	if err != nil {
		return err
	}
	dir := filepath.Dir(kubeconfig)
	etcd, err := cluster.StartEtcd(ctx, dir)
	if err != nil {
		return err
	}
	direct := &rest.Config{
		Host:            fmt.Sprint("https://127.0.0.1:", port),
		TLSClientConfig: rest.TLSClientConfig{CAData: host.CA.PEM, CertFile: admin.CertFile, KeyFile: admin.KeyFile},
	}
	replica := &cluster.Process{
		Path: program,
		Args: []string{
			"shipped", "--enable-admission-plugins=ResourceQuota", "--etcd-servers=" + etcd.URL,
			"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", port),
			"--tls-cert-file=" + serving.CertFile, "--tls-private-key-file=" + serving.KeyFile,
			"--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig,
		},
		Log:   filepath.Join(dir, "server.log"),
		Ready: cluster.Answers(direct, "/readyz"),
	}
	s.processes = append(s.processes, etcd.Process, replica)
	if s.direct, err = newClient(direct); err != nil {
		return err
	}
	return replica.Start(ctx)
}

// createWorkload checks that the workload comes back finished, and that it has passed the step only if it is gated.
func (c *client) createWorkload(ctx context.Context, gated bool) error {
	body := fmt.Appendf(nil, `{"apiVersion":"sample.vestibule.dev/v1","kind":"Workload","metadata":{"name":"load-%07d","labels":{"gated":"%t"}},
		"spec":{"template":{"spec":{"containers":[{"name":"app","image":"example.com/app:1"}]}}}}`, c.names.Add(1), gated)
	reply, err := c.do(ctx, http.MethodPost, workloads, body, http.StatusCreated)
	if err != nil {
		return err
	}
	var created metav1.PartialObjectMetadata
	if err := json.Unmarshal(reply, &created); err != nil {
		return err
	}
	if initialization.IsPending(&created) || gated != (created.Annotations[work.Key] == hostStep) {
		return fmt.Errorf("%s came back with the annotations %q", created.Name, created.Annotations)
	}
	return nil
}

var reviewCount = regexp.MustCompile(`(?m)^apiserver_delegated_authz_request_total\{code="201"\} (\d+)$`)

// accessReviews returns how many the server has sent to its host.
func (s *server) accessReviews(ctx context.Context) (int, error) {
	metrics, err := s.direct.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	found := reviewCount.FindSubmatch(metrics)
	if found == nil {
		return 0, errors.New("the metrics have no count of access reviews")
	}
	return strconv.Atoi(string(found[1]))
}

func eventually(ctx context.Context, check func() error) error {
	var last error
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	}); err != nil {
		return errors.Join(err, last)
	}
	return nil
}
