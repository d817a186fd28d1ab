//go:build e2e

package plugins

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

func TestWhoGetsAnAnswer(t *testing.T) {
	program, err := cluster.Build(t.Context(), "cmd/admission-webhook")
	testkit.Must(t, err)
	dir := t.TempDir()
	ca, err := cluster.NewCA(dir, "ca")
	testkit.Must(t, err)
	other, err := cluster.NewCA(dir, "other")
	testkit.Must(t, err)
	pair, err := ca.Serving("webhook")
	testkit.Must(t, err)
	host := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(host.Close)
	kubeconfig := filepath.Join(dir, "kubeconfig")
	testkit.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, host.URL), 0o600))
	port, err := cluster.FreePort()
	testkit.Must(t, err)
	url := fmt.Sprintf("https://127.0.0.1:%d", port)
	serve := func(args ...string) []string {
		return append([]string{"serve", "--kubeconfig", kubeconfig, "--secure-port", fmt.Sprint(port), "--tls-cert-file", pair.CertFile, "--tls-private-key-file", pair.KeyFile}, args...)
	}
	caller := func(authority *cluster.CA, name string) *rest.Config {
		config := &rest.Config{Host: url, TLSClientConfig: rest.TLSClientConfig{CAData: ca.PEM}}
		if authority != nil {
			pair, err := authority.Client(name)
			testkit.Must(t, err)
			config.CertFile, config.KeyFile = pair.CertFile, pair.KeyFile
		}
		return config
	}
	anonymous, apiServer, node := caller(nil, ""), caller(ca, "kube-apiserver"), caller(ca, "system:node:self")

	for _, tc := range []struct {
		want string
		args []string
	}{
		{"DenyEscalatingExec, PersistentVolumeLabel", []string{"--plugins=SecurityContextDeny,DenyEscalatingExec,PersistentVolumeLabel"}},
		{"--client-names", []string{"--plugins=DenyEscalatingExec", "--client-ca-file=" + ca.File, "--client-names="}},
		{"--client-ca-file", []string{"--plugins=DenyEscalatingExec", "--client-ca-file=" + pair.KeyFile}},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		out, err := exec.CommandContext(ctx, program, serve(tc.args...)...).CombinedOutput()
		cancel()
		if err == nil || !strings.Contains(string(out), tc.want) {
			t.Errorf("%s: got %v and %s, want a refusal with %q", tc.args, err, out, tc.want)
		}
	}

	for _, tc := range []struct {
		plugin string
		args   []string
		want   map[*rest.Config]int
	}{
		{"DenyEscalatingExec", []string{"--client-ca-file=" + ca.File}, map[*rest.Config]int{apiServer: 200, anonymous: 401, node: 401, caller(other, "kube-apiserver"): 401}},
		{"DenyEscalatingExec", []string{"--client-ca-file=" + ca.File, "--client-names=a,b"}, map[*rest.Config]int{caller(ca, "b"): 200, apiServer: 401}},
		{"DenyEscalatingExec", []string{"--allow-anonymous-callers"}, map[*rest.Config]int{anonymous: 200}},
		{"SecurityContextDeny", nil, map[*rest.Config]int{anonymous: 200}},
	} {
		t.Run(tc.plugin, func(t *testing.T) {
			process := &cluster.Process{
				Path: program, Args: serve(append(tc.args, "--plugins="+tc.plugin)...),
				Log: filepath.Join(t.TempDir(), "webhook.log"), Ready: cluster.Answers(anonymous, "/livez", "/readyz"),
			}
			testkit.Must(t, process.Start(t.Context()))
			t.Cleanup(func() { testkit.Must(t, process.Stop()) })
			for config, want := range tc.want {
				client, err := rest.HTTPClientFor(config)
				testkit.Must(t, err)
				response, err := client.Post(url+"/validate/"+strings.ToLower(tc.plugin)+".plugins.vestibule.dev", "application/json",
					strings.NewReader(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"operation": "CONNECT"}}`))
				testkit.Must(t, err)
				testkit.Must(t, response.Body.Close())
				if response.StatusCode != want {
					t.Errorf("%s, with the certificate %q: got status %d, want %d", tc.args, config.CertFile, response.StatusCode, want)
				}
			}
		})
	}
}
