package namespaceexists

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

func TestValidate(t *testing.T) {
	missing := apierrors.NewNotFound(corev1.Resource("namespaces"), "other")
	pending := &apierrors.StatusError{ErrStatus: metav1.Status{Code: 202, Reason: initialization.ReasonUninitialized}}
	down := errors.New("connection refused")
	for _, tc := range []struct {
		name, namespace, resource string
		operation                 admission.Operation
		live                      error // the answer to a GET
		want                      int32
	}{
		{"cached, so not asked for", "active", "configmaps", admission.Create, down, 0},
		{"terminating", "terminating", "configmaps", admission.Create, down, 0},
		{"too new for the cache", "other", "configmaps", admission.Create, nil, 0},
		{"pending", "other", "configmaps", admission.Create, pending, 0},
		{"create in a missing one", "other", "configmaps", admission.Create, missing, 404},
		{"update in a missing one", "other", "configmaps", admission.Update, missing, 404},
		{"delete in a missing one", "other", "configmaps", admission.Delete, missing, 404},
		{"connect", "other", "pods", admission.Connect, missing, 0},
		{"the namespace itself", "other", "namespaces", admission.Create, missing, 0},
		{"cluster-scoped", "", "nodes", admission.Create, missing, 0},
		{"the host is down", "other", "configmaps", admission.Create, down, 503},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			client := fake.NewClientset(
				plugintest.Decode[corev1.Namespace](t, `metadata: {name: active}`),
				plugintest.Decode[corev1.Namespace](t, `{metadata: {name: terminating}, status: {phase: Terminating}}`))
			client.PrependReactor("get", "namespaces", func(clienttesting.Action) (bool, runtime.Object, error) {
				return true, &corev1.Namespace{}, tc.live
			})
			a := admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, tc.namespace, "x",
				corev1.SchemeGroupVersion.WithResource(tc.resource), "", tc.operation, nil, false, nil)
			plugintest.WantStatus(t, plugintest.Fixture{Client: client}.Validate(t, Register, a), tc.want, `"other"`)
		})
	}
}
