package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/keyutil"
)

// Config describes a cluster. The zero value is kube-apiserver with RBAC, and its etcd.
type Config struct {
	// Dir holds data, certificates and logs. If empty, it is a temporary folder that Stop removes.
	Dir string
	// Legacy runs Kubernetes 1.9's kube-apiserver, with no controllers. Its admission plugins are
	// those that Args names in --admission-control.
	Legacy bool
	// APIServer is the path of a kube-apiserver to run in place of the one that [Find] finds.
	APIServer string
	// Scheduler starts kube-scheduler. Nodes are only objects, so pods are bound and never run.
	Scheduler bool
	// Args are further flags for kube-apiserver. They come last.
	Args []string
	// Users maps the name of each token user to its groups. See [Cluster.User].
	Users map[string][]string
	// Controllers, if not empty, starts kube-controller-manager with these, such as "namespace",
	// "garbagecollector" and "resourcequota". Each acts as its own service account.
	Controllers []string
	// ControllerArgs are further flags for kube-controller-manager.
	ControllerArgs []string
}

// Cluster is a running control plane.
type Cluster struct {
	Dir string
	// URL is kube-apiserver's address.
	URL string
	// CA signs kube-apiserver's certificate, and is trusted by it for clients. Use it for the
	// serving certificates of webhooks and aggregated servers too.
	CA *CA

	Etcd      *Etcd
	APIServer *Process
	// ControllerManager is nil unless Config.Controllers names some.
	ControllerManager *Process
	// Scheduler is nil unless Config.Scheduler is set.
	Scheduler *Process

	config Config
	tokens map[string]string
}

// Start starts a cluster and waits until it serves. On an error nothing is left running.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{Dir: config.Dir, config: config}
	if c.Dir == "" {
		var err error
		if c.Dir, err = os.MkdirTemp("", "vestibule-cluster-"); err != nil {
			return nil, err
		}
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// Stop kills the cluster's processes, and removes its folder if that is a temporary one.
func (c *Cluster) Stop() error {
	var errs []error
	for _, p := range []*Process{c.Scheduler, c.ControllerManager, c.APIServer} {
		if p != nil {
			errs = append(errs, p.Kill())
		}
	}
	if c.Etcd != nil {
		errs = append(errs, c.Etcd.Kill())
	}
	if c.config.Dir == "" {
		errs = append(errs, os.RemoveAll(c.Dir))
	}
	return errors.Join(errs...)
}

func (c *Cluster) file(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) start(ctx context.Context) error {
	find := Find
	if c.config.Legacy {
		find = FindLegacy
	}
	program, err := find(cmp.Or(c.config.APIServer, "kube-apiserver"))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	args, err := c.writeCredentials()
	if err != nil {
		return err
	}
	if c.Etcd, err = StartEtcd(ctx, c.Dir); err != nil {
		return err
	}
	port, err := FreePort()
	if err != nil {
		return err
	}
	c.URL = fmt.Sprintf("https://127.0.0.1:%d", port)
	args = append(args,
		"--etcd-servers="+c.Etcd.URL,
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--secure-port="+strconv.Itoa(port),
		"--cert-dir="+c.Dir,
		"--endpoint-reconciler-type=none",
		// Even a Service made by mistake leads nowhere off this machine.
		"--service-cluster-ip-range=127.77.0.0/24",
		"--authorization-mode=RBAC",
		"--allow-privileged=true",
	)
	health := "/readyz"
	if c.config.Legacy {
		health = "/healthz"
		args = append(args, "--insecure-port=0")
	} else {
		args = append(args,
			"--service-account-issuer="+c.URL,
			"--service-account-signing-key-file="+c.file(serviceAccountKey),
			"--shutdown-watch-termination-grace-period=2s",
		)
		if !slices.Contains(c.config.Controllers, "*") { // Nothing makes each namespace's default service account, which this plugin demands.
			args = append(args, "--disable-admission-plugins=ServiceAccount")
		}
	}
	c.APIServer = &Process{
		Path:  program,
		Args:  append(args, c.config.Args...),
		Log:   c.file("kube-apiserver.log"),
		Ready: Answers(c.Admin(), health, "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"),
	}
	if err := c.APIServer.Start(ctx); err != nil {
		return err
	}
	if c.config.Scheduler {
		if err := c.startScheduler(ctx); err != nil {
			return err
		}
	}
	if c.config.Legacy || len(c.config.Controllers) == 0 {
		return nil
	}
	return c.startControllerManager(ctx)
}

const serviceAccountKey = "service-account.key"

// writeCredentials writes keys, certificates and tokens, and returns the flags that name them.
func (c *Cluster) writeCredentials() ([]string, error) {
	var err error
	if c.CA, err = NewCA(c.Dir, "ca"); err != nil {
		return nil, err
	}
	serving, err := c.CA.Serving("kube-apiserver")
	if err != nil {
		return nil, err
	}
	proxyCA, err := NewCA(c.Dir, "front-proxy-ca")
	if err != nil {
		return nil, err
	}
	proxy, err := proxyCA.Client("front-proxy")
	if err != nil {
		return nil, err
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	if err := keyutil.WriteKey(c.file(serviceAccountKey), key); err != nil {
		return nil, err
	}

	c.tokens = map[string]string{}
	var lines strings.Builder
	for _, users := range []map[string][]string{{adminUser: {"system:masters"}, controllerManagerUser: nil, schedulerUser: nil}, c.config.Users} {
		for name, groups := range users {
			c.tokens[name] = rand.Text()
			fmt.Fprintf(&lines, "%s,%s,%[2]s", c.tokens[name], name)
			if len(groups) > 0 {
				fmt.Fprintf(&lines, `,"%s"`, strings.Join(groups, ","))
			}
			lines.WriteString("\n")
		}
	}
	return []string{
		"--tls-cert-file=" + serving.CertFile,
		"--tls-private-key-file=" + serving.KeyFile,
		"--client-ca-file=" + c.CA.File,
		"--token-auth-file=" + c.file("tokens.csv"),
		"--service-account-key-file=" + c.file(serviceAccountKey),
		"--proxy-client-cert-file=" + proxy.CertFile,
		"--proxy-client-key-file=" + proxy.KeyFile,
		"--requestheader-client-ca-file=" + proxyCA.File,
		"--requestheader-allowed-names=front-proxy",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	}, os.WriteFile(c.file("tokens.csv"), []byte(lines.String()), 0o600)
}

func (c *Cluster) startControllerManager(ctx context.Context) error {
	program, err := Find("kube-controller-manager")
	if err != nil {
		return err
	}
	kubeconfig, err := c.Kubeconfig(c.User(controllerManagerUser))
	if err != nil {
		return err
	}
	c.ControllerManager = &Process{
		Path: program,
		Args: append([]string{
			"--kubeconfig=" + kubeconfig,
			"--controllers=" + strings.Join(c.config.Controllers, ","),
			"--use-service-account-credentials",
			"--service-account-private-key-file=" + c.file(serviceAccountKey),
			"--root-ca-file=" + c.CA.File,
			"--leader-elect=false",
			"--secure-port=0",
		}, c.config.ControllerArgs...),
		Log:   c.file("kube-controller-manager.log"),
		Ready: c.hasControllerAccount,
	}
	return c.ControllerManager.Start(ctx)
}

func (c *Cluster) startScheduler(ctx context.Context) error {
	program, err := Find("kube-scheduler")
	if err != nil {
		return err
	}
	kubeconfig, err := c.Kubeconfig(c.User(schedulerUser))
	if err != nil {
		return err
	}
	c.Scheduler = &Process{Path: program, Args: []string{"--kubeconfig=" + kubeconfig, "--leader-elect=false", "--secure-port=0"}, Log: c.file("kube-scheduler.log")}
	return c.Scheduler.Start(ctx)
}

// hasControllerAccount fails until kube-controller-manager has made a controller's service account.
func (c *Cluster) hasControllerAccount(ctx context.Context) error {
	client, err := corev1client.NewForConfig(c.Admin())
	if err != nil {
		return err
	}
	accounts, err := client.ServiceAccounts(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err == nil && len(accounts.Items) == 0 {
		return errors.New("no controller has started")
	}
	return err
}
