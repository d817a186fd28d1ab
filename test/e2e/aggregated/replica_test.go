//go:build e2e

package aggregated

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// replica is a process that stands in for one of the Deployment's pods.
type replica struct {
	*cluster.Process
	address string
	// anonymous and admin reach it directly. The latter has a certificate, so it needs no word from the host.
	anonymous, admin *rest.Config
}

// newReplica prepares a server with the Deployment's flags and probes, and the token of a service account.
func newReplica(ctx context.Context, account string, args ...string) (*replica, error) {
	program, err := cluster.Build(ctx, "cmd/sample-apiserver")
	if err != nil {
		return nil, err
	}
	identity, err := host.ServiceAccount(ctx, systemNamespace, account)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := host.Kubeconfig(identity)
	if err != nil {
		return nil, err
	}
	serving, err := host.CA.Serving(serverName, serverName+"."+systemNamespace+".svc")
	if err != nil {
		return nil, err
	}
	client, err := host.CA.Client("admin", "system:masters")
	if err != nil {
		return nil, err
	}
	port, err := cluster.FreePort()
	if err != nil {
		return nil, err
	}

	r := &replica{address: net.JoinHostPort("127.0.0.1", strconv.Itoa(port))}
	r.anonymous = &rest.Config{Host: "https://" + r.address, TLSClientConfig: rest.TLSClientConfig{CAData: host.CA.PEM}, QPS: -1}
	r.admin = rest.CopyConfig(r.anonymous)
	r.admin.CertFile, r.admin.KeyFile = client.CertFile, client.KeyFile

	container := deployment.Spec.Template.Spec.Containers[0]
	shipped := slices.DeleteFunc(slices.Clone(container.Args), func(arg string) bool { return strings.HasPrefix(arg, "--etcd-") })
	r.Process = &cluster.Process{
		Path: program,
		Args: slices.Concat(shipped, []string{
			"--etcd-servers=" + etcdURL,
			"--bind-address=127.0.0.1",
			"--advertise-address=127.0.0.1",
			"--secure-port=" + strconv.Itoa(port),
			"--tls-cert-file=" + serving.CertFile,
			"--tls-private-key-file=" + serving.KeyFile,
			"--kubeconfig=" + kubeconfig,
			"--authentication-kubeconfig=" + kubeconfig,
			"--authorization-kubeconfig=" + kubeconfig,
		}, args),
		Log: filepath.Join(filepath.Dir(kubeconfig), "server.log"),
		Ready: cluster.Answers(r.anonymous,
			container.StartupProbe.HTTPGet.Path, container.LivenessProbe.HTTPGet.Path, container.ReadinessProbe.HTTPGet.Path),
	}
	return r, nil
}

// ownReplica prepares a server that ends with the test.
func ownReplica(t *testing.T, account string, args ...string) *replica {
	t.Helper()
	r, err := newReplica(t.Context(), account, args...)
	testkit.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("The log of %s ends:\n%s", r.address, r.Tail())
		}
		testkit.Must(t, r.Kill())
	})
	return r
}

// launch starts the server without waiting until it is ready.
func (r *replica) launch(t *testing.T) {
	t.Helper()
	ready := r.Ready
	r.Ready = nil
	testkit.Must(t, r.Start(t.Context()))
	r.Ready = ready
}

// logged returns the lines of the log that hold text.
func (r *replica) logged(t *testing.T, text string) []string {
	t.Helper()
	log, err := os.ReadFile(r.Log)
	testkit.Must(t, err)
	return slices.DeleteFunc(strings.Split(string(log), "\n"), func(line string) bool { return !strings.Contains(line, text) })
}

// says returns a check that the answer to a GET of path holds text, whatever its status.
func (r *replica) says(ctx context.Context, path, text string) func() error {
	return func() error {
		body, err := restClient(r.admin).Get().AbsPath(path).DoRaw(ctx)
		if !strings.Contains(string(body), text) {
			return fmt.Errorf("%s: got %q and %w, want %q", path, body, err, text)
		}
		return nil
	}
}

// balancer does a Service's job: it hands each new connection to one of the replicas, and leaves open ones alone.
type balancer struct {
	net.Listener
	replicas atomic.Pointer[[]*replica]
}

func newBalancer() (*balancer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &balancer{Listener: listener}
	b.route()
	go func() {
		for turn := 0; ; turn++ {
			client, err := b.Accept()
			if err != nil {
				return
			}
			go b.forward(client, turn)
		}
	}()
	return b, nil
}

func (b *balancer) port() int { return b.Addr().(*net.TCPAddr).Port }

func (b *balancer) route(replicas ...*replica) { b.replicas.Store(&replicas) }

func (b *balancer) forward(client net.Conn, turn int) {
	defer func() { _ = client.Close() }()
	replicas := *b.replicas.Load()
	if len(replicas) == 0 {
		return
	}
	server, err := net.Dial("tcp", replicas[turn%len(replicas)].address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
