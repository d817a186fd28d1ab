// Command kube-apiserver is Kubernetes' own API server, unmodified, with Vestibule's initializers and checks.
package main

import (
	"os"
	_ "time/tzdata" // A CronJob may name any time zone.

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client-go's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info

	"github.com/vestibule/vestibule/kubernetes/internal/command"
)

func main() { os.Exit(cli.Run(command.New())) }
