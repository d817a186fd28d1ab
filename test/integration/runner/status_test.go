package runner_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

var namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

type gadget struct {
	Spec   map[string]string `json:"spec,omitempty"`
	Status map[string]string `json:"status,omitempty"`
}

func TestStatusIsStoredOrTheErrorSaysWhyNot(t *testing.T) {
	const subresource = "subresources: {status: {}}"
	for name, test := range map[string]struct {
		subresources, field string
		granted             []string
		problem             string
	}{
		"in a subresource":          {subresource, "address", []string{"gadgets", "gadgets/status"}, ""},
		"in a plain field":          {"", "address", []string{"gadgets"}, ""},
		"without the permission":    {subresource, "address", []string{"gadgets"}, `cannot update resource "gadgets/status"`},
		"unknown to a subresource":  {subresource, "other", []string{"gadgets", "gadgets/status"}, `unknown field "status.other"`},
		"unknown to a plain schema": {"", "other", []string{"gadgets"}, `unknown field "status.other"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			gadgets := s.defineGadgets(test.subresources)
			s.grant(gadgets.Group, test.granted)
			s.configure(gadgets, v1alpha1.Initializer{Name: s.a})
			s.run(server.User(s.name), runner.New(s.a, gadgets, func(_ context.Context, _ *runner.Request, g *gadget) error {
				g.Spec, g.Status = map[string]string{"trail": g.Spec["trail"] + "+a"}, map[string]string{test.field: "here"}
				return nil
			}))
			got := s.settle(gadgets, "Gadget", test.problem)
			if test.problem != "" {
				return
			}
			want := []any{map[string]any{"trail": "+a"}, map[string]any{"address": "here"}}
			if diff := cmp.Diff(want, []any{got.Object["spec"], got.Object["status"]}); diff != "" {
				t.Errorf("spec and status (-want +got):\n%s", diff)
			}
		})
	}
}

func addCondition(name string) runner.Func[corev1.Namespace] {
	return func(_ context.Context, _ *runner.Request, n *corev1.Namespace) error {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NamespaceCondition{Type: corev1.NamespaceConditionType(short(name)), Status: corev1.ConditionTrue})
		return nil
	}
}

func TestCreatorGetsTheStatusThatCompiledInStepsSet(t *testing.T) {
	s := newScene(t)
	s.configure(namespaces, v1alpha1.Initializer{Name: first}, v1alpha1.Initializer{Name: second})
	created, err := kubernetes.NewForConfigOrDie(server.Admin()).CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name, Labels: map[string]string{"scene": s.name}}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	want := []corev1.NamespaceCondition{{Type: "first", Status: corev1.ConditionTrue}, {Type: "second", Status: corev1.ConditionTrue}}
	if diff := cmp.Diff(want, created.Status.Conditions); diff != "" {
		t.Errorf("conditions (-want +got):\n%s", diff)
	}
}

func TestEditOfANamespacesSpecIsAnError(t *testing.T) {
	s := newScene(t)
	s.configure(namespaces, v1alpha1.Initializer{Name: s.a})
	s.run(server.Admin(), runner.New(s.a, namespaces, func(_ context.Context, _ *runner.Request, n *corev1.Namespace) error {
		n.Spec.Finalizers = append(n.Spec.Finalizers, "example.com/tenant")
		return nil
	}))
	s.settle(namespaces, "Namespace", "use metadata.finalizers")
}

// settle creates a cluster-scoped object, and returns it once it is revealed or, if problem is set, once its progress has that text.
func (s *scene) settle(resource schema.GroupVersionResource, kind, problem string) *unstructured.Unstructured {
	s.t.Helper()
	client := dynamic.NewForConfigOrDie(initialization.OptIn(server.Admin())).Resource(resource)
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(resource.GroupVersion().WithKind(kind))
	obj.SetName(s.name)
	obj.SetLabels(map[string]string{"scene": s.name})
	var err error
	testkit.Until(s.t, "the resource is served", func() bool {
		_, err = client.Create(s.t.Context(), obj, metav1.CreateOptions{})
		return !apierrors.IsNotFound(err)
	})
	testkit.Must(s.t, err)
	testkit.Until(s.t, fmt.Sprintf("the object is revealed, or has the message %q", problem), func() bool {
		obj, err = client.Get(s.t.Context(), s.name, metav1.GetOptions{})
		testkit.Must(s.t, err)
		state, _ := initialization.Read(obj)
		return state == nil || problem != "" && strings.Contains(state.Message, problem)
	})
	if problem != "" && !initialization.IsPending(obj) {
		s.t.Errorf("the edit was dropped in silence: %v", obj)
	}
	return obj
}

func (s *scene) defineGadgets(subresources string) schema.GroupVersionResource {
	s.t.Helper()
	crd := &unstructured.Unstructured{}
	testkit.Must(s.t, yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.%[1]s.example.com}
spec:
  group: %[1]s.example.com
  scope: Cluster
  names: {plural: gadgets, kind: Gadget}
  versions:
  - name: v1
    served: true
    storage: true
    %[2]s
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {trail: {type: string}}}
          status: {type: object, properties: {address: {type: string}}}`, s.name, subresources), crd))
	_, err := dynamic.NewForConfigOrDie(server.Admin()).Resource(crd.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")).
		Create(s.t.Context(), crd, metav1.CreateOptions{})
	testkit.Must(s.t, err)
	return schema.GroupVersionResource{Group: s.name + ".example.com", Version: "v1", Resource: "gadgets"}
}

// grant gives the user named after the scene an initializer's verbs.
func (s *scene) grant(group string, resources []string) {
	s.t.Helper()
	rbac, name := kubernetes.NewForConfigOrDie(server.Admin()).RbacV1(), metav1.ObjectMeta{Name: s.name}
	_, err := rbac.ClusterRoles().Create(s.t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{group}, Resources: resources, Verbs: []string{"get", "list", "watch", "update", "patch", "initialize"},
	}}}, metav1.CreateOptions{})
	testkit.Must(s.t, err)
	_, err = rbac.ClusterRoleBindings().Create(s.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: name,
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: s.name}},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: s.name},
	}, metav1.CreateOptions{})
	testkit.Must(s.t, err)
}
