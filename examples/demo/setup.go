package main

import (
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
)

const creator = "alice"

var workloads = samplev1.SchemeGroupVersion.WithResource("workloads")

// setUp does the administrator's part.
func setUp(ctx context.Context, admin *rest.Config) error {
	if err := allowCreator(ctx, admin); err != nil {
		return err
	}
	rules := []admissionregistrationv1.Rule{{APIGroups: []string{workloads.Group}, APIVersions: []string{"*"}, Resources: []string{workloads.Resource}}}
	configuration, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.InitializerConfiguration{
		TypeMeta:     metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "InitializerConfiguration"},
		ObjectMeta:   metav1.ObjectMeta{Name: "demo"},
		Initializers: []v1alpha1.Initializer{{Name: sidecarName, Rules: rules}, {Name: imagesName, Rules: rules}},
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

// allowCreator gives the creator the ordinary verbs, and so not "initialize".
func allowCreator(ctx context.Context, admin *rest.Config) error {
	client, err := rbacclient.NewForConfig(admin)
	if err != nil {
		return err
	}
	name := metav1.ObjectMeta{Name: "workload-author"}
	role := &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		APIGroups: []string{workloads.Group}, Resources: []string{workloads.Resource}, Verbs: []string{"create", "get", "list", "watch", "delete"},
	}}}
	if _, err := client.Roles(metav1.NamespaceDefault).Create(ctx, role, metav1.CreateOptions{}); err != nil {
		return err
	}
	_, err = client.RoleBindings(metav1.NamespaceDefault).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: creator}},
	}, metav1.CreateOptions{})
	return err
}
