// Package vestibuletest starts a real standalone server, with real etcd, for a test.
//
// The server's logs are dropped. To see them, set VESTIBULE_TEST_LOG to a klog verbosity, such as 0.
package vestibuletest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"testing"
	"time"

	"github.com/spf13/pflag"
	etcdmetrics "k8s.io/apiserver/pkg/storage/etcd3/metrics"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
)

const startTimeout = 2 * time.Minute

// Config describes a test server. The zero value works.
type Config struct {
	// Admission may register plugins and change the chain. It is called at every start, before Args are read.
	Admission func(*options.AdmissionOptions)
	// Args are flags of the standalone server.
	Args []string
	// CRDs is a tree of YAML or JSON files, whose CustomResourceDefinitions are served when the server has started.
	CRDs fs.FS
	// APIs are served besides the built-in groups.
	APIs []standalone.API
	// DataDir is kept when the server stops. If it is empty, a temporary directory is used, which Stop removes.
	DataDir string
}

// Server is a test server on a loopback port. Stop and Restart must not run at the same time as other methods.
type Server struct {
	config  Config
	tempDir string
	address string
	running *standalone.Server
	cancel  context.CancelFunc
}

// Start returns a server that is ready, and stops it when the test ends.
func Start(t testing.TB, config Config) *Server {
	t.Helper()
	if config.DataDir == "" {
		config.DataDir = t.TempDir()
	}
	s, err := New(config)
	if err != nil {
		t.Fatalf("starting the test server: %v", err)
	}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Errorf("stopping the test server: %v", err)
		}
	})
	return s
}

// New returns a server that is ready, for use in TestMain. The caller stops it.
func New(config Config) (*Server, error) {
	if err := configureLogs(); err != nil {
		return nil, err
	}
	s := &Server{config: config, address: "127.0.0.1:0"}
	if config.DataDir == "" {
		dir, err := os.MkdirTemp("", "vestibuletest-")
		if err != nil {
			return nil, err
		}
		s.config.DataDir, s.tempDir = dir, dir
	}
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Admin returns the configuration of a client that may do everything. No client of a test server has a rate limit.
func (s *Server) Admin() *rest.Config { return s.running.AdminConfig() }

// User returns the configuration of a client that acts, by impersonation, as a user with only what RBAC grants them.
func (s *Server) User(name string, groups ...string) *rest.Config {
	config := s.Admin()
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	return config
}

// Kubeconfig returns the path of the administrator's kubeconfig file.
func (s *Server) Kubeconfig() string { return s.running.Kubeconfig() }

// Stop shuts the server down. It may be called more than once.
func (s *Server) Stop() error {
	return errors.Join(s.shutDown(), os.RemoveAll(s.tempDir))
}

// Restart shuts the server down if it runs, and starts it with the same data and port. Clients go on working.
func (s *Server) Restart() error {
	if err := s.shutDown(); err != nil {
		return err
	}
	return s.start()
}

func (s *Server) shutDown() error {
	if s.cancel == nil {
		return nil
	}
	// Upstream keeps one monitor of etcd's size for the process: the newest server's. Were it this one's,
	// each request for another server's metrics would spend 20 seconds dialling an etcd that is gone.
	etcdmetrics.SetStorageMonitorGetter(func() ([]etcdmetrics.Monitor, error) { return nil, nil })
	s.cancel()
	s.cancel = nil
	return s.running.Wait()
}

func (s *Server) start() error {
	o := standalone.NewOptions(s.config.APIs...)
	o.DataDir, o.CRDs = s.config.DataDir, s.config.CRDs
	if s.config.Admission != nil {
		s.config.Admission(o.Admission)
	}
	flags := pflag.NewFlagSet("vestibuletest", pflag.ContinueOnError)
	o.AddFlags(flags)
	if err := flags.Parse(s.config.Args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q in Args is not a flag", flags.Arg(0))
	}
	if !flags.Changed("secure-port") {
		listener, err := net.Listen("tcp", s.address)
		if err != nil {
			return err
		}
		o.SecureServing.Listener, s.address = listener, listener.Addr().String()
	}

	ctx, cancel := context.WithCancel(context.Background())
	timeout := time.AfterFunc(startTimeout, cancel)
	running, err := o.Start(ctx)
	if !timeout.Stop() && err != nil {
		err = fmt.Errorf("not ready after %v; set %s=0 to see why: %w", startTimeout, logVariable, err)
	}
	if err != nil {
		cancel()
		return err
	}
	s.running, s.cancel = running, cancel
	return nil
}
