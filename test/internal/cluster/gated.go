package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/vestibule/vestibule/apis"
)

// The programs that "make kube-apiserver" and "make e2e" build from the module kubernetes.
const (
	GatedAPIServer    = "kube-apiserver"
	UpstreamAPIServer = "upstream-kube-apiserver"
)

// FindBuilt returns the path of one of those.
func FindBuilt(ctx context.Context, name string) (string, error) {
	root, err := ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	program, err := lookIn(filepath.Join(root, "bin", "kubernetes"), name)
	if err != nil {
		return "", fmt.Errorf("%w: bin/kubernetes/%s, which make e2e builds", ErrMissing, name)
	}
	return program, nil
}

// node is ready, has room, and is never heard from again, so the controller that would notice is off.
const node = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}, "status": {
	"capacity": {"cpu": "1000", "memory": "1Ti", "pods": "1000"}, "conditions": [{"type": "Ready", "status": "True"}]}}`

// StartGated starts our kube-apiserver with the controller manager, the scheduler, one node and the CRD of InitializerConfiguration.
func StartGated(ctx context.Context, config Config) (_ *Cluster, err error) {
	if config.APIServer, err = FindBuilt(ctx, GatedAPIServer); err != nil {
		return nil, err
	}
	config.Scheduler, config.Controllers = true, []string{"*", "-node-lifecycle-controller"}
	c, err := Start(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := c.furnish(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) furnish(ctx context.Context) error {
	kubectl, err := c.Kubectl(c.Admin())
	if err != nil {
		return err
	}
	definition, err := fs.ReadFile(apis.CRDs, "initializerconfigurations.yaml")
	if err != nil {
		return err
	}
	if _, err := kubectl.RunWithInput(ctx, string(definition)+"\n---\n"+node, "apply", "-f", "-"); err != nil {
		return err
	}
	if _, err := kubectl.Run(ctx, "patch", "node", "node", "-p", `{"spec":{"taints":null}}`); err != nil {
		return err
	}
	_, err = kubectl.Run(ctx, "wait", "--for=condition=Established", "crd/initializerconfigurations.vestibule.dev")
	return err
}
