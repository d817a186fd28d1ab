// Package configuration tests what a server tells the author of an InitializerConfiguration.
package configuration

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

var (
	shared *vestibuletest.Server
	etcd   *embeddedetcd.Server
)

func TestMain(m *testing.M) {
	if resource := os.Getenv(imposeVariable); resource != "" {
		startImposing(resource)
		return
	}
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "etcd-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if etcd, err = embeddedetcd.Start(context.Background(), dir); err != nil {
		return err
	}
	defer etcd.Close()
	if shared, err = vestibuletest.New(vestibuletest.Config{Args: []string{"--etcd-servers=" + etcd.URL()}}); err != nil {
		return err
	}
	m.Run()
	return shared.Stop()
}

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	testkit.Must(t, yaml.Unmarshal([]byte(text), object))
	return object
}

// oneStep returns a configuration of the step NAME.example.com. Groups and resources are the contents of YAML lists.
func oneStep(t *testing.T, name, groups, resources, more string) *unstructured.Unstructured {
	t.Helper()
	return parse(t, fmt.Sprintf(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: %s},
  initializers: [{name: %[1]s.example.com, rules: [{apiGroups: [%s], apiVersions: ["*"], resources: [%s]}], %s}]}`, name, groups, resources, more))
}

func configurations(config *rest.Config) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(config).Resource(v1alpha1.InitializerConfigurations)
}

// create stores a configuration, and returns the warnings.
func create(t *testing.T, object *unstructured.Unstructured) string {
	t.Helper()
	var warnings strings.Builder
	config := shared.Admin()
	config.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
	_, err := configurations(config).Create(t.Context(), object, metav1.CreateOptions{})
	testkit.Must(t, err)
	return warnings.String()
}

// shows waits until kubectl get has these columns between the name and the age.
func shows(t *testing.T, name string, want ...string) {
	t.Helper()
	client := kubernetes.NewForConfigOrDie(shared.Admin()).Discovery().RESTClient()
	testkit.Eventually(t, func() error {
		table := &metav1.Table{}
		if err := client.Get().AbsPath("/apis/vestibule.dev/v1alpha1/initializerconfigurations", name).
			SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").Do(t.Context()).Into(table); err != nil {
			return err
		}
		var got []string
		for i, column := range table.ColumnDefinitions {
			if column.Priority == 0 && column.Name != "Name" && column.Name != "Age" {
				text, _ := table.Rows[0].Cells[i].(string)
				got = append(got, text)
			}
		}
		if got == nil {
			t.Fatal("the table has no columns of ours")
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("the columns (-want +got):\n%s", diff)
		}
		return nil
	})
}
