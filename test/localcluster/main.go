// Command localcluster runs our kube-apiserver with etcd, the controller manager and the scheduler, on loopback and in a
// temporary folder, until it is interrupted. Its one node is only an object, so pods are scheduled and never run.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

const suggestions = `
The cluster is ready, and logs to %s. Ctrl-C stops it and removes its data.
In another terminal, in this directory:

  export KUBECONFIG=%s

  # Make every Deployment and every change of its pods wait for a second person. The create waits, for 30 s at most.
  kubectl apply -f examples/quickstart/cluster.yaml
  kubectl create deployment web --image=registry.example.com/web:1.0 --replicas=2 &

  # No controller has seen it. Approve it, and its pods appear. They stay Pending, since the node has no kubelet.
  kubectl get deployments,pods
  bin/kubectl-vestibule approve deployment/web --as=bob --as-group=sre
  kubectl get deployments,pods -o wide

  # A new image waits too, and a new size does not.
  kubectl scale deployment/web --replicas=3
  kubectl set image deployment/web web=registry.example.com/web:1.1 &
  bin/kubectl-vestibule approve deployment/web --as=bob --as-group=sre
  kubectl get replicasets -o wide

  # Only if the 30 s ended before you approved: send the change again.
  bin/kubectl-vestibule resend deployment/web

`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Starting etcd, kube-apiserver, the controller manager and the scheduler.")
	c, err := cluster.StartGated(ctx, cluster.Config{})
	if err != nil {
		return err
	}
	kubeconfig, err := c.Kubeconfig(c.Admin())
	if err == nil {
		fmt.Printf(suggestions, c.Dir, kubeconfig)
		<-ctx.Done()
	}
	return errors.Join(err, c.Stop())
}
