package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/apis"
	"github.com/vestibule/vestibule/test/internal/cluster"
	"github.com/vestibule/vestibule/test/load/internal/work"
)

const (
	ourConfigurations = "/apis/vestibule.dev/v1alpha1/initializerconfigurations"
	configMapRule     = `"apiGroups":[""],"apiVersions":["v1"],"resources":["configmaps"]`
)

// server is one side of a comparison, with whatever takes its steps.
type server struct {
	*client
	admin *rest.Config
	// direct reaches a server that is behind a host.
	direct *client
	// processes are the API server and, unless that embeds it, etcd.
	processes []*cluster.Process
	legacy    bool
	// steps are those that every new config map must pass.
	steps []string

	errors  tally
	running sync.WaitGroup
}

// A setup starts the processes of s with their files in dir. What it runs in the driver ends with ctx.
type setup func(ctx context.Context, s *server, dir string) error

// with calls use with fresh servers, and then stops them. Any error that was counted on one is returned too.
func (b *bench) with(ctx context.Context, use func(context.Context, []*server) error, setups ...setup) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	var servers []*server
	defer func() {
		cancel()
		for _, s := range servers {
			s.running.Wait()
			err = errors.Join(err, s.errors.err())
			for _, p := range s.processes {
				err = errors.Join(err, p.Kill())
			}
		}
	}()
	for _, start := range setups {
		dir, err := os.MkdirTemp(b.dir, "")
		if err != nil {
			return err
		}
		s := &server{}
		servers = append(servers, s)
		if err := start(ctx, s, dir); err != nil {
			return err
		}
	}
	return use(ctx, servers)
}

// background runs f, and counts its error unless the row is over.
func (s *server) background(ctx context.Context, f func(context.Context) error) {
	s.running.Go(func() {
		if err := f(ctx); ctx.Err() == nil {
			s.errors.add(err)
		}
	})
}

// vestibule is a variant of test/load/server in standalone mode. If run is not nil, it takes the steps.
func vestibule(variant string, steps int, run func(context.Context, *server) error, args ...string) setup {
	return func(ctx context.Context, s *server, dir string) error {
		program, err := cluster.Build(ctx, "test/load/server")
		if err != nil {
			return err
		}
		if err := s.startVestibule(ctx, program, variant, dir, args...); err != nil {
			return err
		}
		s.steps = work.Steps(steps)
		if err := s.configureInitializers(ctx, ourConfigurations, "vestibule.dev/v1alpha1"); err != nil || run == nil {
			return err
		}
		return run(ctx, s)
	}
}

// withExternalEtcd is the shipped server with an etcd process, as the peers have.
func withExternalEtcd(ctx context.Context, s *server, dir string) error {
	etcd, err := cluster.StartEtcd(ctx, dir)
	if err != nil {
		return err
	}
	s.processes = append(s.processes, etcd.Process)
	return vestibule("shipped", 0, nil, "--etcd-servers="+etcd.URL)(ctx, s, filepath.Join(dir, "server"))
}

func (s *server) startVestibule(ctx context.Context, program, variant, dir string, args ...string) error {
	port, err := cluster.FreePort()
	if err != nil {
		return err
	}
	process := &cluster.Process{
		Path: program,
		Args: slices.Concat([]string{variant, "--standalone", "--data-dir", dir, fmt.Sprint("--secure-port=", port)}, args),
		Env:  []string{"TMPDIR=" + filepath.Dir(dir)}, // A server that is killed leaves etcd's socket behind.
		Log:  dir + ".log",
		Ready: func(ctx context.Context) (err error) {
			if s.admin, err = clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "admin.kubeconfig")); err != nil {
				return err
			}
			return cluster.Answers(s.admin, "/readyz")(ctx)
		},
	}
	s.processes = append(s.processes, process)
	if err := process.Start(ctx); err != nil {
		return err
	}
	s.client, err = newClient(s.admin)
	return err
}

// original is Kubernetes 1.9 with its own initializers, and no admission plugin that we do not run.
func original(steps int) setup {
	return func(ctx context.Context, s *server, dir string) error {
		const version = "admissionregistration.k8s.io/v1alpha1"
		s.legacy, s.steps = true, work.Steps(steps)
		if _, err := s.startKubernetes(ctx, dir, "",
			"--admission-control=Initializers,NamespaceLifecycle", "--feature-gates=Initializers=true", "--runtime-config="+version); err != nil {
			return err
		}
		if err := s.configureInitializers(ctx, "/apis/"+version+"/initializerconfigurations", version); err != nil {
			return err
		}
		return errors.Join(runControllers(ctx, s), s.awaitConfiguration(ctx))
	}
}

// withWebhooks is today's Kubernetes.
func withWebhooks(steps int) setup {
	return func(ctx context.Context, s *server, dir string) error {
		s.steps = work.Steps(steps)
		if _, err := s.startKubernetes(ctx, dir, ""); err != nil || steps == 0 {
			return err
		}
		serve, err := webhooks(ctx, dir)
		if err != nil {
			return err
		}
		var entries []string
		for _, step := range s.steps {
			entries = append(entries, fmt.Sprintf(`{"name":%q,"clientConfig":%s,"rules":[{"operations":["CREATE"],%s}],%s,"admissionReviewVersions":["v1"]}`,
				step, serve(signing(step)), configMapRule, quick))
		}
		body := fmt.Appendf(nil, `{"metadata":{"name":"load"},"webhooks":[%s]}`, strings.Join(entries, ","))
		if _, err := s.do(ctx, http.MethodPost, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", body, http.StatusCreated); err != nil {
			return err
		}
		return s.awaitConfiguration(ctx)
	}
}

// built is one of the kube-apiservers that make builds. Both get our CRD, without which ours would have less to do.
func built(name string) setup {
	return func(ctx context.Context, s *server, dir string) error {
		program, err := cluster.FindBuilt(ctx, name)
		if err != nil {
			return err
		}
		c, err := s.startKubernetes(ctx, dir, program)
		if err != nil {
			return err
		}
		definition, err := fs.ReadFile(apis.CRDs, "initializerconfigurations.yaml")
		if err != nil {
			return err
		}
		kubectl, err := c.Kubectl(s.admin)
		if err != nil {
			return err
		}
		_, err = kubectl.RunWithInput(ctx, string(definition), "create", "--validate=false", "-f", "-")
		return err
	}
}

// startKubernetes runs the installed kube-apiserver if program is empty.
func (s *server) startKubernetes(ctx context.Context, dir, program string, args ...string) (*cluster.Cluster, error) {
	c, err := cluster.Start(ctx, cluster.Config{Dir: dir, APIServer: program, Legacy: s.legacy, Args: args})
	if err != nil {
		return nil, err
	}
	s.admin, s.processes = c.Admin(), []*cluster.Process{c.APIServer, c.Etcd.Process}
	s.client, err = newClient(s.admin)
	return c, err
}

func (s *server) configureInitializers(ctx context.Context, path, version string) error {
	if len(s.steps) == 0 {
		return nil
	}
	var initializers []string
	for _, step := range s.steps {
		initializers = append(initializers, fmt.Sprintf(`{"name":%q,"rules":[{%s}]}`, step, configMapRule))
	}
	body := fmt.Appendf(nil, `{"apiVersion":%q,"kind":"InitializerConfiguration","metadata":{"name":"load"},"initializers":[%s]}`, version, strings.Join(initializers, ","))
	_, err := s.do(ctx, http.MethodPost, path, body, http.StatusCreated)
	return err
}

// awaitConfiguration waits until a peer has noticed its configuration, and deletes the creates that slipped past.
func (s *server) awaitConfiguration(ctx context.Context) error {
	if err := eventually(ctx, func() error { return s.create(ctx, s.steps) }); err != nil {
		return err
	}
	_, err := s.do(ctx, http.MethodDelete, configMaps, nil, http.StatusOK)
	return err
}

// tally counts errors, and keeps the first.
type tally struct {
	mu    sync.Mutex
	count int
	first error
}

func (t *tally) add(err error) {
	if err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count++; t.first == nil {
		t.first = err
	}
}

func (t *tally) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count
}

func (t *tally) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.first == nil {
		return nil
	}
	return fmt.Errorf("%d errors, of which the first was: %w", t.count, t.first)
}
