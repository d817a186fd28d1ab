//go:build e2e

// Package aggregated tests the sample server behind a real kube-apiserver and kube-controller-manager,
// installed from deploy/ and running as the service account that is shipped there.
//
// The tests share one host. Those that disturb it run one at a time, and put it back; the rest are parallel.
package aggregated

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const (
	systemNamespace = "vestibule-system"
	serverName      = "sample-apiserver"
)

var (
	host    *cluster.Cluster
	admin   kubernetes.Interface
	kubectl *cluster.Kubectl // the administrator's
	// deployment is the shipped one, as the host stored it. Nothing runs it; replicas take their flags from it.
	deployment *appsv1.Deployment
	// overlay is the folder of the kustomization that was applied.
	overlay string
	etcdURL string
	service *balancer
	// primary is behind the service, except while a test replaces it.
	primary *replica
)

func TestMain(m *testing.M) {
	if os.Getenv(embedderVariable) != "" {
		os.Exit(runEmbedder())
	}
	code, err := setUpAndRun(m)
	if err != nil {
		fmt.Println(err)
		if !cluster.Skippable(err) {
			code = 1
		}
	}
	os.Exit(code)
}

func setUpAndRun(m *testing.M) (code int, err error) {
	ctx := context.Background()
	host, err = cluster.Start(ctx, cluster.Config{
		Args:           betaPolicies,
		Users:          map[string][]string{"alice": {"developers"}, "bob": nil},
		Controllers:    []string{"namespace", "garbagecollector", "resourcequota"},
		ControllerArgs: []string{"--resource-quota-sync-period=2s"},
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, host.Stop()) }()
	admin = kubernetes.NewForConfigOrDie(host.Admin())

	var stopEtcd func()
	if etcdURL, stopEtcd, err = startEtcd(ctx, filepath.Join(host.Dir, "server-etcd")); err != nil {
		return 0, err
	}
	defer stopEtcd()

	if service, err = newBalancer(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, service.Close()) }()
	if err := install(ctx); err != nil {
		return 0, err
	}

	// The wait is longer than the host allows, so that the host's limit is what ends it.
	if primary, err = newReplica(ctx, serverName, "--initializer-wait=5m"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, primary.Kill()) }()
	if err := primary.Start(ctx); err != nil {
		return 0, err
	}
	service.route(primary)
	if err := awaitAvailable(ctx); err != nil {
		return 0, err
	}
	if code = m.Run(); code != 0 {
		fmt.Printf("The server's log ends:\n%s", primary.Tail())
	}
	return code, nil
}

// install applies deploy/ through an overlay, as a user would. Beyond the caBundle,
// the overlay only points the Service at a local port.
func install(ctx context.Context) error {
	root, err := cluster.ModuleRoot(ctx)
	if err != nil {
		return err
	}
	if overlay, err = filepath.EvalSymlinks(host.Dir); err != nil {
		return err
	}
	base, err := filepath.Rel(overlay, filepath.Join(root, "deploy"))
	if err != nil {
		return err
	}
	text := fmt.Sprintf(`
resources: [%q]
patches:
- target: {kind: APIService}
  patch: |
    - {op: add, path: /spec/caBundle, value: %s}
    - {op: replace, path: /spec/service/port, value: %d}
- target: {kind: Service}
  patch: |
    - {op: replace, path: /spec, value: {type: %s, externalName: localhost}}
`, base, caBundle(), service.port(), corev1.ServiceTypeExternalName)
	if err := os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(text), 0o600); err != nil {
		return err
	}
	if kubectl, err = host.Kubectl(host.Admin()); err != nil {
		return err
	}
	if err := applyManifests(ctx); err != nil {
		return err
	}
	deployment, err = admin.AppsV1().Deployments(systemNamespace).Get(ctx, serverName, metav1.GetOptions{})
	return err
}

func applyManifests(ctx context.Context) error {
	if _, err := kubectl.Run(ctx, "apply", "--warnings-as-errors", "-k", overlay); err != nil {
		return err
	}
	return testkit.Poll(ctx, func() error {
		_, err := kubectl.Run(ctx, "get", "--raw", "/apis/vestibule.dev/v1alpha1/initializerconfigurations")
		return err
	})
}

// awaitAvailable waits until the host proxies to the server, and lists it in discovery.
func awaitAvailable(ctx context.Context) error {
	return testkit.Poll(ctx, func() error {
		if _, _, err := admin.Discovery().ServerGroupsAndResources(); err != nil {
			return err
		}
		_, err := workloads(host.Admin(), metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
		return err
	})
}
