// Command kubectl-vestibule is a kubectl plugin that shows the objects that
// wait for initializers, and acts on them.
package main

import (
	"context"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the kubeconfig auth providers that kubectl has

	"github.com/vestibule/vestibule/cmd/kubectl-vestibule/internal/kubectl"
)

func main() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(kubectl.Run(context.Background(), os.Args, streams))
}
