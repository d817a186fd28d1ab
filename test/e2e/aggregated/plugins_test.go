//go:build e2e

package aggregated

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/vestibule/vestibule/apis"
	"github.com/vestibule/vestibule/internal/catalog"
	"github.com/vestibule/vestibule/internal/testkit"
)

// TestEveryPlugin turns on all the classic plugins, and shows that they act on the host's objects.
func TestEveryPlugin(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	s.account("server", "vestibule:sample-apiserver")
	account := s.name + "-server"
	crd, err := fs.ReadFile(apis.CRDs, "podpresets.yaml")
	testkit.Must(t, err)
	apply(t, `%[4]s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
- {apiGroups: [vestibule.dev], resources: [podpresets], verbs: [list, watch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch], resourceNames: [extension-apiserver-authentication]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, name: %[2]s, namespace: %[3]s}]
---
{apiVersion: v1, kind: LimitRange, metadata: {name: limits, namespace: %[1]s}, spec: {limits: [{type: Container, max: {cpu: 1}}]}}`,
		s.name, account, systemNamespace, crd)
	testkit.Eventually(t, func() error {
		_, err := kubectl.RunWithInput(t.Context(), `{"apiVersion": "vestibule.dev/v1alpha1", "kind": "PodPreset", "metadata": {"name": "env"}, "spec": {"env": [{"name": "A"}]}}`,
			"apply", "--validate=false", "-n", s.name, "-f", "-")
		return err
	})

	// InitialResources must have a source, and admits without an answer.
	deadSource := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(deadSource.Close)
	config := filepath.Join(t.TempDir(), "admission.yaml")
	testkit.Must(t, os.WriteFile(config, fmt.Appendf(nil, `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins: [{name: InitialResources, configuration: {prometheus: {url: %q}}}]`, deadSource.URL), 0o600))
	args := []string{"--admission-control-config-file=" + config}
	for _, plugin := range catalog.Plugins() {
		args = append(args, "--enable-admission-plugins="+plugin.Name)
	}
	r := ownReplica(t, account, args...)
	testkit.Must(t, r.Start(t.Context()))

	client := workloads(r.admin, s.name)
	testkit.Eventually(t, func() error {
		w, err := client.Create(t.Context(), workload("web"), dryRun)
		if err != nil {
			return err
		}
		pod := w.Spec.Template.Spec
		if c := pod.Containers[0]; c.ImagePullPolicy != corev1.PullAlways || !c.Resources.Limits.Cpu().Equal(resource.MustParse("1")) ||
			!slices.Equal(c.Env, []corev1.EnvVar{{Name: "A"}}) || len(pod.Tolerations) != 3 {
			return errors.New("want Always, a limit of 1 cpu, the variable A and three tolerations in " + pod.String())
		}
		return nil
	})
	w := workload("root")
	w.Spec.Template.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(0))}
	_, err = client.Create(t.Context(), w, dryRun)
	testkit.Must(t, testkit.Refusal(err, http.StatusForbidden, "SecurityContextDeny"))
}
