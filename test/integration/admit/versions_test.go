package admit

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/test/integration/admit/scenario"
	"github.com/vestibule/vestibule/vestibuletest"
)

// The server holds an internal type, the client speaks v1beta1, and the mutator asks for v1.
func TestInternalType(t *testing.T) {
	t.Parallel()
	v1beta1 := schema.GroupVersionResource{Group: "sample.vestibule.dev", Version: "v1beta1", Resource: "workloads"}
	noteVersion := func(key string) admit.Admitter {
		return admit.Mutate(admit.Resource{Group: v1beta1.Group, Version: "v1", Names: []string{v1beta1.Resource}},
			func(_ context.Context, _ *admit.Request, obj, _ *samplev1.Workload) error {
				metav1.SetMetaDataAnnotation(&obj.ObjectMeta, key, fmt.Sprint(obj.APIVersion, " with replicas ", *obj.Spec.Replicas))
				obj.Spec.Replicas = new(int32(0))
				return nil
			})
	}
	server := vestibuletest.Start(t, vestibuletest.Config{
		APIs:      []standalone.API{sample.API()},
		Admission: func(o *options.AdmissionOptions) { o.Register("Note", admit.Plugin(noteVersion("plugin"))) },
	})
	workloads := dynamic.NewForConfigOrDie(server.Admin()).Resource(v1beta1).Namespace(metav1.NamespaceDefault)
	check := func(want map[string]string) error {
		obj := &unstructured.Unstructured{}
		testkit.Must(t, obj.UnmarshalJSON([]byte(`{"apiVersion":"sample.vestibule.dev/v1beta1","kind":"Workload","metadata":{"name":"w"},
			"spec":{"replicas":3,"template":{"spec":{"containers":[{"name":"c","image":"i"}]}}}}`)))
		got, err := workloads.Create(t.Context(), obj, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		replicas, found, _ := unstructured.NestedInt64(got.Object, "spec", "replicas")
		if diff := cmp.Diff(want, got.GetAnnotations()); diff != "" || replicas != 0 || !found {
			return fmt.Errorf("got spec %v, want 0 replicas; annotations (-want +got):\n%s", got.Object["spec"], diff)
		}
		return nil
	}
	testkit.Must(t, check(map[string]string{"plugin": "sample.vestibule.dev/v1 with replicas 3"}))

	// The webhook's change has the plugin called again.
	scenario.Serve(t, server.Admin(), map[string]admit.Admitter{"note.example.com": noteVersion("webhook")})
	const seen = "sample.vestibule.dev/v1 with replicas 0"
	testkit.Eventually(t, func() error { return check(map[string]string{"plugin": seen, "webhook": seen}) })
}
