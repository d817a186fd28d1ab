package namespaceautoprovision

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	admissiontesting "k8s.io/apiserver/pkg/admission/testing"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

func TestAdmit(t *testing.T) {
	namespaces := corev1.Resource("namespaces")
	for _, tc := range []struct {
		name, namespace, subresource string
		dryRun                       bool
		refusal                      error // the answer to a create
		want                         int32
		made                         bool
	}{
		{name: "missing", namespace: "new", made: true},
		{name: "present", namespace: "old", refusal: errors.New("not to be asked")},
		{name: "cluster-scoped"},
		{name: "dry run", namespace: "new", dryRun: true},
		{name: "subresource", namespace: "new", subresource: "eviction"},
		{name: "another request made it first", namespace: "new", refusal: apierrors.NewAlreadyExists(namespaces, "new")},
		{name: "forbidden", namespace: "new", refusal: apierrors.NewForbidden(namespaces, "new", errors.New("no")), want: 403},
		{name: "the host is down", namespace: "new", refusal: errors.New("connection refused"), want: 503},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			client := fake.NewClientset(plugintest.Decode[corev1.Namespace](t, `metadata: {name: old}`))
			client.PrependReactor("create", "namespaces", func(clienttesting.Action) (bool, runtime.Object, error) {
				return tc.refusal != nil, nil, tc.refusal
			})
			plugin, err := plugintest.Fixture{Client: client}.Plugin(t, Register)
			if err != nil {
				t.Fatal(err)
			}
			a := admission.NewAttributesRecord(&corev1.Pod{}, nil, schema.GroupVersionKind{}, tc.namespace, "x",
				corev1.SchemeGroupVersion.WithResource("pods"), tc.subresource, admission.Create, nil, tc.dryRun, nil)
			err = admissiontesting.WithReinvocationTesting(t, plugin.(admission.MutationInterface)).Admit(t.Context(), a, plugintest.Objects)
			plugintest.WantStatus(t, err, tc.want, `cannot create namespace "new"`)
			if _, err := client.CoreV1().Namespaces().Get(t.Context(), tc.namespace, metav1.GetOptions{}); (err == nil) != (tc.made || tc.namespace == "old") {
				t.Errorf("reading the namespace: %v; want it made: %v", err, tc.made)
			}
		})
	}
}
