// Package initializer is the only code of the operator that knows of Vestibule.
package initializer

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	examplev1 "github.com/vestibule/vestibule/examples/operator/api/v1"
	"github.com/vestibule/vestibule/examples/operator/internal/service"
	"github.com/vestibule/vestibule/initialization/runner"
)

// SetupWithManager has the leader provision each new Database, so that none is seen without its volume.
func SetupWithManager(mgr ctrl.Manager, volumes *service.Service) error {
	provision := func(ctx context.Context, req *runner.Request, _ *examplev1.Database) error {
		req.Progress("making the volume")
		return volumes.Provision(ctx, req.UID)
	}
	// A Database that a check rejects never reaches the controller.
	remove := func(ctx context.Context, req *runner.Request, _ *examplev1.Database) error {
		return volumes.Remove(ctx, req.UID)
	}
	step := runner.New("provision.example.com", examplev1.GroupVersion.WithResource("databases"), provision,
		runner.WithCleanUp(remove), runner.WithHandOver(examplev1.Finalizer))
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { return runner.Run(ctx, mgr.GetConfig(), step) }))
}
