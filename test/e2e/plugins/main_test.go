//go:build e2e

// Package plugins compares the plugins, served by admission-webhook, with Kubernetes' own.
package plugins

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// side is one of the two clusters that get the same requests.
type side struct {
	*cluster.Cluster
	client  kubernetes.Interface
	kubectl *cluster.Kubectl
	// callerCA signed the certificate that the API server shows to webhooks.
	callerCA string
}

func startSide(t *testing.T, config cluster.Config) *side {
	var callerCA string
	if !config.Legacy {
		var admissionConfig string
		callerCA, admissionConfig = callerCredentials(t)
		config.Args = append(config.Args, "--admission-control-config-file="+admissionConfig)
	}
	c, err := cluster.Start(t.Context(), config)
	cluster.Check(t, err)
	t.Cleanup(func() { testkit.Must(t, c.Stop()) })
	admin := c.Admin()
	admin.ContentType, admin.WarningHandler = runtime.ContentTypeJSON, rest.NoWarnings{}
	kubectl, err := c.Kubectl(admin)
	testkit.Must(t, err)
	return &side{c, kubernetes.NewForConfigOrDie(admin), kubectl, callerCA}
}

// callerCredentials writes the files that docs/operating/webhook.md shows.
func callerCredentials(t *testing.T) (caFile, admissionConfig string) {
	dir := t.TempDir()
	ca, err := cluster.NewCA(dir, "callers")
	testkit.Must(t, err)
	pair, err := ca.Client("kube-apiserver")
	testkit.Must(t, err)
	kubeconfig, admissionConfig := filepath.Join(dir, "webhooks.kubeconfig"), filepath.Join(dir, "admission.yaml")
	testkit.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `
apiVersion: v1
kind: Config
users: [{name: "*", user: {client-certificate: %q, client-key: %q}}]`, pair.CertFile, pair.KeyFile), 0o600))
	testkit.Must(t, os.WriteFile(admissionConfig, fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: MutatingAdmissionWebhook
  configuration: &client {apiVersion: apiserver.config.k8s.io/v1, kind: WebhookAdmissionConfiguration, kubeConfigFile: %q}
- name: ValidatingAdmissionWebhook
  configuration: *client`, kubeconfig), 0o600))
	return ca.File, admissionConfig
}

func (s *side) apply(t *testing.T, manifests string) {
	t.Helper()
	_, err := s.kubectl.RunWithInput(t.Context(), manifests, "apply", "-f", "-")
	cluster.Check(t, err)
}

// serve runs admission-webhook for the cluster until the test ends, with only the role that it prints.
func (s *side) serve(t *testing.T, args ...string) {
	program, err := cluster.Build(t.Context(), "cmd/admission-webhook")
	testkit.Must(t, err)
	port, err := cluster.FreePort()
	testkit.Must(t, err)
	url := fmt.Sprintf("https://127.0.0.1:%d", port)
	manifests, err := exec.CommandContext(t.Context(), program, slices.Concat([]string{"manifests", "--url", url, "--ca-file", s.CA.File}, args)...).Output()
	testkit.Must(t, err)
	s.apply(t, string(manifests)+`---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vestibule-plugins}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vestibule-plugins}
subjects: [{kind: User, name: webhook}]`)

	kubeconfig, err := s.Kubeconfig(s.User("webhook"))
	testkit.Must(t, err)
	pair, err := s.CA.Serving("webhook")
	testkit.Must(t, err)
	process := &cluster.Process{
		Path: program,
		Args: slices.Concat([]string{
			"serve", "--kubeconfig", kubeconfig, "--secure-port", fmt.Sprint(port), "--tls-cert-file", pair.CertFile, "--tls-private-key-file", pair.KeyFile,
			"--client-ca-file", s.callerCA,
		}, args),
		Log:   filepath.Join(t.TempDir(), "webhook.log"),
		Ready: cluster.Answers(&rest.Config{Host: url, TLSClientConfig: rest.TLSClientConfig{CAData: s.CA.PEM}}, "/readyz"),
	}
	testkit.Must(t, process.Start(t.Context()))
	t.Cleanup(func() {
		_, err := s.kubectl.Run(context.Background(), "delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "vestibule-plugins")
		testkit.Must(t, err)
		testkit.Must(t, process.Stop())
		if t.Failed() {
			t.Log(process.Tail())
		}
	})
}

func TestAgainstKubernetes(t *testing.T) {
	ours := startSide(t, cluster.Config{Args: []string{"--disable-admission-plugins=DefaultTolerationSeconds,LimitRanger,DefaultStorageClass"}})
	t.Run("present plugins", func(t *testing.T) { testPresentPlugins(t, ours) })
	t.Run("removed plugins", func(t *testing.T) { testRemovedPlugins(t, ours) })
}
