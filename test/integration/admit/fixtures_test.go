// Package admit tests mutators and validators, explanations and warn-only plugins in a real server.
package admit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/integration/admit/scenario"
)

var configMaps = admit.Resource{Version: "v1", Names: []string{"configmaps"}}

func gadgetCRD(t *testing.T) fstest.MapFS {
	crd := scenario.CRD()
	crd.APIVersion, crd.Kind = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
	data, err := json.Marshal(crd)
	testkit.Must(t, err)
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
	testkit.Must(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}
