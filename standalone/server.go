package standalone

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	extensionsserver "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/apis"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/server/startup"
	"github.com/vestibule/vestibule/standalone/internal/crd"
	"github.com/vestibule/vestibule/standalone/internal/datadir"
)

const (
	pollInterval = 10 * time.Millisecond
	// spaceCheck is the readiness check that fails while the embedded etcd is full.
	spaceCheck = "etcd-space"
)

// Server is a running standalone server.
type Server struct {
	admin      *rest.Config
	kubeconfig string
	// etcd is nil if the server uses --etcd-servers.
	etcd *embeddedetcd.Server

	// closers release what the server holds, last first.
	closers []func() error
	done    chan struct{}
	err     error
}

// failure is a cause of shutdown that the caller did not ask for.
type failure struct{ error }

// Run serves until ctx ends, and returns when everything has stopped.
func (o *Options) Run(ctx context.Context) error {
	s, err := o.Start(ctx)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			return nil
		}
		return err
	}
	klog.FromContext(ctx).Info("The server is ready", "url", s.admin.Host, "kubeconfig", s.kubeconfig)
	return s.Wait()
}

// Start returns once the server is ready. It then serves until ctx ends; [Server.Wait] tells when it has stopped.
// It also returns if all that keeps the server unready is a full embedded etcd, so that the caller can delete objects.
// After an error, nothing is left listening and the data directory is free.
func (o *Options) Start(ctx context.Context) (*Server, error) {
	return o.start(ctx, embeddedetcd.DefaultLimits())
}

func (o *Options) start(ctx context.Context, limits embeddedetcd.Limits) (*Server, error) {
	if o.used { // They hold the closed listener and etcd's old socket.
		return nil, errors.New("these options have been used to start a server; make new ones with NewOptions")
	}
	o.used = true
	ctx, cancel := context.WithCancelCause(ctx)
	s := &Server{done: make(chan struct{})}
	generic, err := s.prepare(ctx, o, limits, func(err error) { cancel(failure{err}) })
	if err != nil {
		cancel(nil)
		return nil, errors.Join(err, s.close())
	}
	go func() {
		defer close(s.done)
		err := serve(startup.WithFailure(ctx, func(err error) { cancel(failure{err}) }), generic)
		cancel(err)
		if cause, ok := errors.AsType[failure](context.Cause(ctx)); ok {
			err = errors.Join(cause.error, err)
		}
		s.err = errors.Join(err, s.close())
	}()
	if err := awaitReady(ctx, generic.LoopbackClientConfig); err != nil {
		cancel(err)
		return nil, cmp.Or(s.Wait(), context.Cause(ctx))
	}
	return s, nil
}

// AdminConfig returns the configuration of a client in the group system:masters, without a rate limit.
func (s *Server) AdminConfig() *rest.Config { return rest.CopyConfig(s.admin) }

// Kubeconfig returns the path of the administrator's kubeconfig file.
func (s *Server) Kubeconfig() string { return s.kubeconfig }

// Wait returns when the server and its etcd have stopped. The error is nil if only the context ended.
func (s *Server) Wait() error {
	<-s.done
	return s.err
}

// prepare does the cheap things that can fail first. It calls fail if the server cannot go on later.
func (s *Server) prepare(ctx context.Context, o *Options, limits embeddedetcd.Limits, fail func(error)) (*server.GenericAPIServer, error) {
	s.closers = append(s.closers, func() error {
		if listener := o.SecureServing.Listener; listener != nil {
			_ = listener.Close() // A server that ran has closed it already.
		}
		return nil
	})
	if err := o.ServerRun.ComponentGlobalsRegistry.Set(); err != nil {
		return nil, err
	}
	users, usersErr := o.loadUsers(ctx)
	ownCRDs, ownErr := crd.Read(apis.CRDs)
	crds, crdsErr := crd.Read(o.CRDs)
	if err := errors.Join(append(o.Validate(), usersErr, ownErr, crdsErr)...); err != nil {
		return nil, err
	}

	dir, err := datadir.Open(o.DataDir)
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, dir.Close)
	if err := o.restore(ctx, dir); err != nil {
		return nil, err
	}
	c := server.NewRecommendedConfig(extensionsserver.Codecs)
	exemptBackup(&c.Config)
	if s.admin, err = o.applyServing(&c.Config, dir); err != nil {
		return nil, err
	}
	if s.admin.BearerToken, err = dir.AdminToken(); err != nil {
		return nil, err
	}
	users.AddAdministrator(s.admin.BearerToken)
	if s.kubeconfig, err = dir.WriteKubeconfig(s.admin); err != nil {
		return nil, err
	}

	if transport := &o.Etcd.StorageConfig.Transport; len(transport.ServerList) == 0 {
		if s.etcd, err = embeddedetcd.StartWithLimits(ctx, dir.Path(datadir.Etcd), limits); err != nil {
			return nil, err
		}
		s.closers = append(s.closers, s.etcd.Close)
		transport.ServerList = []string{s.etcd.URL()}
		c.AddReadyzChecks(healthz.NamedCheck(spaceCheck, func(*http.Request) error { return s.etcd.CheckSpace() }))
		go func() {
			<-s.etcd.Stopped()
			fail(errors.New("the embedded etcd has stopped")) // In an orderly shutdown, the context has ended by now.
		}()
	} else if err := probeEtcd(ctx, o.Etcd.StorageConfig); err != nil {
		return nil, err
	}
	yielded, err := o.yieldedGroups(ctx, crds)
	if err != nil {
		return nil, err
	}
	ownServed, err := addBootstrap(c, ownCRDs, crds, o.roles(), fail)
	if err != nil {
		return nil, err
	}
	generic, err := s.build(o, c, users, yielded, ownServed)
	if err != nil {
		return nil, err
	}
	if err := s.addBackup(generic, &c.Config, dir); err != nil {
		generic.Destroy()
		return nil, err
	}
	return generic, nil
}

func (s *Server) close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// serve runs the server until ctx ends. It puts off a shutdown that comes in the first moments,
// because upstream's hook crd-informer-synced ends the process if it is interrupted.
func serve(ctx context.Context, s *server.GenericAPIServer) error {
	prepared := s.PrepareRun()
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() {
		defer stop()
		_ = wait.PollUntilContextTimeout(running, pollInterval, 10*time.Second, true, func(context.Context) (bool, error) {
			return !slices.ContainsFunc(s.HealthzChecks(), func(check healthz.HealthChecker) bool {
				return check.Name() == "poststarthook/crd-informer-synced" && check.Check(nil) != nil
			}), nil
		})
	})
	return prepared.RunWithContext(running)
}

// awaitReady does not wait for room in etcd, which only the caller can make.
func awaitReady(ctx context.Context, config *rest.Config) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	nextReport := time.Now().Add(10 * time.Second)
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		err := client.RESTClient().Get().AbsPath("/readyz").Param("exclude", spaceCheck).MaxRetries(0).Do(ctx).Error()
		if err != nil && time.Now().After(nextReport) {
			nextReport = time.Now().Add(10 * time.Second)
			klog.FromContext(ctx).Info("The server is not ready yet", "reason", err)
		}
		return err == nil, nil
	})
}
