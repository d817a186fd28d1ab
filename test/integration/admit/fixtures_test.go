// Package admit tests mutators and validators, explanations and warn-only plugins in a real server.
package admit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/test/integration/admit/scenario"
)

var configMaps = admit.Resource{Version: "v1", Names: []string{"configmaps"}}

func gadgetCRD(t *testing.T) fstest.MapFS {
	crd := scenario.CRD()
	crd.APIVersion, crd.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	data, err := json.Marshal(crd)
	must(t, err)
	return fstest.MapFS{"gadgets.json": {Data: data}}
}

func configMapClient(config *rest.Config) corev1client.ConfigMapInterface {
	return kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(metav1.NamespaceDefault)
}

func configMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: data}
}

func writeFile(t *testing.T, content string) string {
	file := filepath.Join(t.TempDir(), "file.yaml")
	must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
