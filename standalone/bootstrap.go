package standalone

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/vestibule/vestibule/standalone/internal/bootstrap"
)

// roles returns the cluster roles that the server makes.
func (o *Options) roles() []*rbacv1.ClusterRole {
	var embedders []rbacv1.ClusterRole
	for _, api := range o.APIs {
		embedders = append(embedders, api.Roles...)
	}
	return bootstrap.Roles(embedders)
}

// addBootstrap keeps the server unready until its initial objects exist.
// The channel is closed earlier: once the server's own CRDs are served, or never will be.
func addBootstrap(c *server.RecommendedConfig, own, others []*apiextensionsv1.CustomResourceDefinition, roles []*rbacv1.ClusterRole, fail func(error)) (<-chan struct{}, error) {
	var done atomic.Bool
	c.AddReadyzChecks(healthz.NamedCheck("standalone-bootstrap", func(*http.Request) error {
		if !done.Load() {
			return errors.New("the initial objects are not all there yet")
		}
		return nil
	}))
	ownServed := make(chan struct{})
	run := func(ctx context.Context) error {
		// The defaults skip admission, so they are written while upstream's CRD controllers start.
		// The bindings pass it, and it is not ready before the CRDs are.
		first, firstCtx := errgroup.WithContext(ctx)
		first.Go(func() error { return bootstrap.InstallDefaults(firstCtx, c.LoopbackClientConfig, roles) })
		first.Go(func() error {
			err := bootstrap.InstallCRDs(firstCtx, c.LoopbackClientConfig, own)
			close(ownServed)
			if err != nil {
				return err
			}
			return bootstrap.InstallCRDs(firstCtx, c.LoopbackClientConfig, others)
		})
		if err := first.Wait(); err != nil {
			return err
		}
		return bootstrap.InstallBindings(ctx, c.LoopbackClientConfig, c.SharedInformerFactory.Rbac().V1().ClusterRoleBindings().Lister())
	}
	// A hook's error would end the process, and an unfinished hook would fail the liveness check.
	return ownServed, c.AddPostStartHook("standalone-bootstrap", func(ctx server.PostStartHookContext) error {
		go func() { // Readiness does not wait for users' CRDs, whose updates a broken webhook could refuse.
			if err := bootstrap.ResumeCRDs(ctx, c.LoopbackClientConfig); err != nil {
				fail(err)
			}
		}()
		go func() {
			if err := run(ctx); err != nil {
				fail(err)
				return
			}
			done.Store(true)
		}()
		return nil
	})
}
