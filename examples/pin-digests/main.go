// Command pin-digests is an initializer that runs outside the server. It pins each image
// of a new Workload to the digest that its tag has now, and rejects the Workload if it cannot.
//
//	kubectl apply -f configuration.yaml
//	go run . --kubeconfig "$KUBECONFIG" --registry http://127.0.0.1:5000
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/initialization/runner"
)

var workloads = schema.GroupVersionResource{Group: "sample.vestibule.dev", Version: "v1", Resource: "workloads"}

// workload has only what this initializer needs. The runner keeps the other fields.
type workload struct {
	Spec struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func (r registry) pinAll(ctx context.Context, req *runner.Request, w *workload) (err error) {
	pod := &w.Spec.Template.Spec
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			req.Progress("looking up " + containers[i].Image)
			if containers[i].Image, err = r.pin(ctx, containers[i].Image); err != nil {
				return err
			}
		}
	}
	return nil
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "The kubeconfig file; in a pod, leave it out")
	address := flag.String("registry", "http://127.0.0.1:5000", "The URL of the one registry that images may come from")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *kubeconfig, *address)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig, address string) error {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return fmt.Errorf("--registry is %q: give a URL such as http://127.0.0.1:5000", address)
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	return runner.Run(ctx, config, runner.New("digests.example.com", workloads, registry{base}.pinAll, runner.WithConcurrency(32)))
}
