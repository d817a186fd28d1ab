//go:build e2e

// Package webhook runs admit.Handler under the real kube-apiserver.
package webhook

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/integration/admit/scenario"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

func TestUnderKubeAPIServer(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Config{})
	cluster.Check(t, err)
	t.Cleanup(func() { cluster.Check(t, c.Stop()) })

	t.Run("scenarios", func(t *testing.T) {
		_, err := apiextensions.NewForConfigOrDie(c.Admin()).ApiextensionsV1().CustomResourceDefinitions().Create(t.Context(), scenario.CRD(), metav1.CreateOptions{})
		cluster.Check(t, err)
		scenario.RunAsWebhooks(t, c.Admin())
	})
	t.Run("example", func(t *testing.T) { testExample(t, c) })
}

func testExample(t *testing.T, c *cluster.Cluster) {
	kubectl, err := c.Kubectl(c.Admin())
	cluster.Check(t, err)
	says := func(want, command string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			got, err := kubectl.Run(t.Context(), strings.Fields(command)...)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, want) {
				return fmt.Errorf("kubectl %s says %q, want %q", command, got, want)
			}
			return nil
		})
	}

	_, err = kubectl.RunWithInput(t.Context(), startExample(t, c), "apply", "-f", "-")
	cluster.Check(t, err)
	says("example.com/team: default", "create configmap settings --dry-run=server -o yaml")
	says("created", "create configmap settings")
	says("labeled", "label configmap settings example.com/protected=true")
	says("remove the label example.com/protected first", "delete configmap settings --dry-run=server")
	const controller = " --dry-run=server --as=system:serviceaccount:kube-system:namespace-controller --as-group=system:masters"
	says("deleted", "delete configmap settings"+controller)
	says("labels=.", "create configmap root-ca -o jsonpath=labels={.metadata.labels}."+controller)
	says("unlabeled", "label configmap settings example.com/protected-")
	says("deleted", "delete configmap settings")
}

// startExample returns what the example prints.
func startExample(t *testing.T, c *cluster.Cluster) string {
	program, err := cluster.Build(t.Context(), "examples/webhook")
	cluster.Check(t, err)
	serving, err := c.CA.Serving("webhook")
	cluster.Check(t, err)
	cmd := exec.CommandContext(t.Context(), program, "--listen=127.0.0.1:0",
		"--tls-cert-file="+serving.CertFile, "--tls-private-key-file="+serving.KeyFile, "--ca-file="+c.CA.File)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	cluster.Check(t, err)
	cluster.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context kills it
	configurations, err := io.ReadAll(stdout)
	cluster.Check(t, err)
	return string(configurations)
}
