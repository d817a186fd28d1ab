package cluster

import (
	"context"
	"fmt"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
)

// Standalone returns the sample server in standalone mode, on a free port and not yet started,
// and the path of the kubeconfig that it will write. Its log is beside its data.
func Standalone(ctx context.Context, dataDir string, args ...string) (server *Process, kubeconfig string, err error) {
	program, err := Build(ctx, "cmd/sample-apiserver")
	if err != nil {
		return nil, "", err
	}
	port, err := FreePort()
	if err != nil {
		return nil, "", err
	}
	kubeconfig = filepath.Join(dataDir, "admin.kubeconfig")
	return &Process{
		Path: program,
		Args: append([]string{"--standalone", "--data-dir", dataDir, fmt.Sprint("--secure-port=", port)}, args...),
		Log:  dataDir + ".log",
		Ready: func(ctx context.Context) error {
			config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
			if err != nil {
				return err
			}
			return Answers(config, "/readyz")(ctx)
		},
	}, kubeconfig, nil
}
