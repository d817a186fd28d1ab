package recount

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vestibule/vestibule/internal/quota/usage"
	"github.com/vestibule/vestibule/internal/workload"
)

func TestTheVersionThatIsCounted(t *testing.T) {
	served := &fake.FakeDiscovery{Fake: &clienttesting.Fake{}}
	for _, version := range []string{"v1beta1", "v1", "v1alpha1"} {
		list := &metav1.APIResourceList{GroupVersion: "example.com/" + version}
		for _, name := range []string{"plain", "shaped", "global"} {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: name, Namespaced: name != "global", Verbs: []string{"list"}})
		}
		served.Resources = append(served.Resources, list)
	}
	shapes, err := workload.NewSet(workload.Shape{Group: "example.com", Version: "v1alpha1", Resource: "shaped", PodSpec: "spec"})
	if err != nil {
		t.Fatal(err)
	}
	find := newSources(t.Context(), Config{Discovery: served, Meter: usage.Meter{Workloads: shapes}}, nil).finder()
	for resource, want := range map[string]string{"plain": "v1", "shaped": "v1alpha1", "global": "", "absent": ""} {
		if got, err := find(schema.GroupResource{Group: "example.com", Resource: resource}); got != want || err != nil {
			t.Errorf("%s: version %q, %v; want %q", resource, got, err, want)
		}
	}
}
