package configuration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/vestibuletest"
)

// imposeVariable makes the test binary a server, since a failed start may end its process.
const imposeVariable = "VESTIBULE_TEST_IMPOSE"

func startImposing(resources string) {
	s, err := vestibuletest.New(vestibuletest.Config{
		DataDir: os.Args[1],
		CRDs:    fstest.MapFS{"widgets.yaml": {Data: []byte(widgets)}},
		Admission: func(o *options.AdmissionOptions) {
			for i, name := range strings.Fields(resources) {
				resource, _ := schema.ParseResourceArg(name)
				o.ImposeInitializer(runner.New(fmt.Sprintf("n%d.example.com", i), *resource,
					func(context.Context, *runner.Request, *unstructured.Unstructured) error { return nil }), v1alpha1.Initializer{})
			}
		},
	})
	if err == nil {
		err = s.Stop()
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestImposedInitializerNeedsItsResource(t *testing.T) {
	t.Parallel()
	start := func(resources ...string) (string, error) {
		server := exec.CommandContext(t.Context(), os.Args[0], t.TempDir())
		server.Env = append(os.Environ(), imposeVariable+"="+strings.Join(resources, " "))
		output, err := server.CombinedOutput()
		return string(output), err
	}
	if output, err := start("configmaps.v1.", "widgets.v1.example.com"); err != nil {
		t.Errorf("with resources that it serves, the server failed: %v\n%s", err, output)
	}
	misspelt := []string{"configmap.v1.", "widgets.v2.example.com", "widgets.v1.example.org"}
	output, err := start(misspelt...)
	if err == nil {
		t.Fatal("the server started")
	}
	for i := range misspelt {
		if want := fmt.Sprintf("n%d.example.com", i); !strings.Contains(output, want) {
			t.Errorf("the output does not name %s:\n%s", want, output)
		}
	}
}
