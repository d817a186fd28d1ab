//go:build e2e

package kubectl

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// serverFlags are the sample server's, in both modes.
var serverFlags = []string{
	"--enable-admission-plugins=AlwaysPullImages,LimitPodHardAntiAffinityTopology",
	"--warn-admission-plugins=DefaultTolerationSeconds",
	"--initializer-wait=55s",
}

func TestStandalone(t *testing.T) {
	_, err := cluster.Find("kubectl")
	cluster.Check(t, err)
	server, kubeconfig, err := cluster.Standalone(t.Context(), filepath.Join(t.TempDir(), "data"), serverFlags...)
	cluster.Check(t, err)
	start(t, server)

	s := newShell(t, kubeconfig)
	runMainCommands(s)
	s.run("deletion", testDeletion)
	s.run("formats", testFormats)
	s.run("completion", testCompletion)
}

func TestThroughHost(t *testing.T) {
	host, err := cluster.Start(t.Context(), cluster.Config{})
	cluster.Check(t, err)
	t.Cleanup(func() { cluster.Check(t, host.Stop()) })
	kubeconfig, err := host.Kubeconfig(host.Admin())
	cluster.Check(t, err)

	s := newShell(t, kubeconfig)
	s.want(0, "apply -k ../../../apis/crds")
	s.eventually("", "get initializerconfigurations", "No resources found")
	s.apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: sample, namespace: default}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.sample.vestibule.dev}
spec:
  group: sample.vestibule.dev
  version: v1
  groupPriorityMinimum: 1000
  versionPriority: 20
  service: {namespace: default, name: sample, port: %d}
  caBundle: %s`, startAggregated(t, host, kubeconfig), base64.StdEncoding.EncodeToString(host.CA.PEM)))
	s.eventually("", "get workloads", "No resources found")

	runMainCommands(s)
	s.run("hosts-resource", func(s shell) {
		s.start("{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}", "vestibule explain -f -").exits(0, "does not say what its plugins did", "Admitted")
	})
}

func runMainCommands(s shell) {
	setUp(s)
	s.run("approval", testApproval)
	s.run("rejection", testRejection)
	s.run("digest", testBoundApproval)
	s.run("apply", testApplyWithinTheHold)
	s.runChecked("held", testHeldChange)
	s.run("explain", testExplain)
	s.run("troubleshooting", testTroubleshooting)
}

// startAggregated starts the sample server as the host's administrator, and returns its port.
func startAggregated(t *testing.T, host *cluster.Cluster, kubeconfig string) int {
	program, err := cluster.Build(t.Context(), "cmd/sample-apiserver")
	cluster.Check(t, err)
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(host.Dir, "sample-etcd"))
	cluster.Check(t, err)
	t.Cleanup(func() { cluster.Check(t, etcd.Close()) })
	serving, err := host.CA.Serving("sample", "sample.default.svc")
	cluster.Check(t, err)
	port, err := cluster.FreePort()
	cluster.Check(t, err)
	direct := host.Admin()
	direct.Host = fmt.Sprint("https://127.0.0.1:", port)
	start(t, &cluster.Process{
		Path: program,
		Args: append([]string{
			"--etcd-servers=" + etcd.URL(), "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", port),
			"--tls-cert-file=" + serving.CertFile, "--tls-private-key-file=" + serving.KeyFile,
			"--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig,
			"--authorization-webhook-cache-unauthorized-ttl=0", // the tests grant roles as they go
		}, serverFlags...),
		Log:   filepath.Join(host.Dir, "sample.log"),
		Ready: cluster.Answers(direct, "/readyz"),
	})
	return port
}

func start(t *testing.T, server *cluster.Process) {
	cluster.Check(t, server.Start(t.Context()))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The server's log ends:\n%s", server.Tail())
		}
		cluster.Check(t, server.Kill())
	})
}
