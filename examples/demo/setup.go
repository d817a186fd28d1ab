package main

import (
	"context"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
)

const (
	creator  = "alice"
	approver = "bob"
	scanner  = "scanner"
)

var workloads = samplev1.SchemeGroupVersion.WithResource("workloads")

// setUp does the administrator's part.
func setUp(ctx context.Context, admin *rest.Config) error {
	user := func(name string) []rbacv1.Subject { return []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}} }
	may := func(resource string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{workloads.Group}, Resources: []string{resource}, Verbs: verbs}
	}
	if err := allow(ctx, admin, "workload-reviewer", slices.Concat(user(approver), user(scanner)),
		may(workloads.Resource, "list", "watch"), may(workloads.Resource+"/"+initialization.ReviewSubresource, "get", "create")); err != nil {
		return err
	}
	if err := allow(ctx, admin, "workload-author", user(creator), may(workloads.Resource, "create", "get", "list", "watch", "patch", "delete")); err != nil {
		return err
	}
	rules := []admissionregistrationv1.Rule{{APIGroups: []string{workloads.Group}, APIVersions: []string{workloads.Version}, Resources: []string{workloads.Resource}}}
	configuration, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.InitializerConfiguration{
		TypeMeta:     metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "InitializerConfiguration"},
		ObjectMeta:   metav1.ObjectMeta{Name: "demo"},
		Initializers: []v1alpha1.Initializer{{Name: sidecarName, Rules: rules}},
		Checks: []v1alpha1.Check{
			{Name: scanName, Rules: rules, Fields: []string{"spec.template"}, Subjects: user(scanner)},
			{Name: approvalName, Rules: rules, Subjects: user(approver)},
		},
	})
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(admin)
	if err != nil {
		return err
	}
	_, err = client.Resource(v1alpha1.InitializerConfigurations).Create(ctx, &unstructured.Unstructured{Object: configuration}, metav1.CreateOptions{})
	return err
}

func allow(ctx context.Context, admin *rest.Config, role string, subjects []rbacv1.Subject, rules ...rbacv1.PolicyRule) error {
	client, err := rbacclient.NewForConfig(admin)
	if err != nil {
		return err
	}
	name := metav1.ObjectMeta{Name: role}
	if _, err := client.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name, Rules: rules}, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err = client.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}, Subjects: subjects,
	}, metav1.CreateOptions{})
	return err
}
