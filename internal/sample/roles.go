package sample

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/sample/api"
)

// roles add workloads to view, and so to edit and admin, which may also write them. None may initialize, or write a status.
func roles() []rbacv1.ClusterRole {
	role := func(partOf string, verbs []string, resources ...string) rbacv1.ClusterRole {
		return rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: "sample:aggregate-to-" + partOf, Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-" + partOf: "true"}},
			Rules:      []rbacv1.PolicyRule{{Verbs: verbs, APIGroups: []string{api.GroupName}, Resources: resources}},
		}
	}
	return []rbacv1.ClusterRole{
		role("view", []string{"get", "list", "watch"}, "workloads", "workloads/scale", "workloads/status"),
		role("edit", []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}, "workloads", "workloads/scale"),
	}
}
