package bootstrap

import (
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/reconciliation"
)

// ensureRoles adds what the default roles lack, unless their autoupdate annotation is false.
func ensureRoles(client rbacclient.RbacV1Interface, roles []*rbacv1.ClusterRole) error {
	for _, role := range roles {
		options := reconciliation.ReconcileRoleOptions{
			Role:    reconciliation.ClusterRoleRuleOwner{ClusterRole: role},
			Client:  reconciliation.ClusterRoleModifier{Client: client.ClusterRoles()},
			Confirm: true,
		}
		if _, err := options.Run(); err != nil {
			return fmt.Errorf("cluster role %s: %w", role.Name, err)
		}
	}
	return nil
}

// ensureBindings does for the default bindings what ensureRoles does for roles. It fails until the cache has them.
func ensureBindings(client rbacclient.RbacV1Interface, cached rbaclisters.ClusterRoleBindingLister) error {
	var errs []error
	for _, binding := range []*rbacv1.ClusterRoleBinding{
		bind("cluster-admin", user.SystemPrivilegedGroup),
		bind("system:discovery", user.AllAuthenticated),
		bind("system:basic-user", user.AllAuthenticated),
	} {
		options := reconciliation.ReconcileRoleBindingOptions{
			RoleBinding: reconciliation.ClusterRoleBindingAdapter{ClusterRoleBinding: binding},
			Client:      reconciliation.ClusterRoleBindingClientAdapter{Client: client.ClusterRoleBindings()},
			Confirm:     true,
		}
		if _, err := options.Run(); err != nil {
			return fmt.Errorf("cluster role binding %s: %w", binding.Name, err)
		}
		if _, err := cached.Get(binding.Name); err != nil {
			errs = append(errs, fmt.Errorf("cluster role binding %s is not in force yet", binding.Name))
		}
	}
	return errors.Join(errs...)
}

// Roles returns the cluster roles that every server has, and copies of the embedder's.
func Roles(embedders []rbacv1.ClusterRole) []*rbacv1.ClusterRole {
	roles := defaultRoles()
	for _, role := range embedders {
		roles = append(roles, role.DeepCopy())
	}
	return roles
}

func defaultRoles() []*rbacv1.ClusterRole {
	var (
		all    = []string{"*"}
		get    = []string{"get"}
		create = []string{"create"}
		read   = []string{"get", "list", "watch"}
		write  = []string{"create", "update", "patch", "delete", "deletecollection"}
	)
	return []*rbacv1.ClusterRole{
		role("cluster-admin", rule(all, "*", "*"), urls(all, "*")),
		role("system:discovery", urls(get, "/api", "/api/*", "/apis", "/apis/*", "/openapi", "/openapi/*", "/version", "/version/")),
		role("system:basic-user",
			rule(create, authorizationv1.GroupName, "selfsubjectaccessreviews", "selfsubjectrulesreviews"),
			rule(create, authenticationv1.GroupName, "selfsubjectreviews")),
		role("system:monitoring", urls(get, "/metrics", "/metrics/slis", "/healthz/*", "/livez/*", "/readyz/*")),
		role("system:auth-delegator",
			rule(create, authenticationv1.GroupName, "tokenreviews"),
			rule(create, authorizationv1.GroupName, "subjectaccessreviews")),

		partOf("view", role("system:aggregate-to-view",
			rule(read, "", "configmaps", "events", "limitranges", "namespaces", "resourcequotas", "serviceaccounts"),
			rule(read, eventsv1.GroupName, "events"))),
		partOf("edit", role("system:aggregate-to-edit",
			rule(read, "", "secrets"),
			rule(write, "", "configmaps", "events", "secrets", "serviceaccounts"),
			rule(create, "", "serviceaccounts/token"),
			rule([]string{"impersonate"}, "", "serviceaccounts"),
			rule(write, eventsv1.GroupName, "events"),
			rule(slices.Concat(read, write), coordinationv1.GroupName, "leases"))),
		partOf("admin", role("system:aggregate-to-admin", rule(slices.Concat(read, write), rbacv1.GroupName, "roles", "rolebindings"))),
		partOf("edit", aggregate("view")),
		partOf("admin", aggregate("edit")),
		aggregate("admin"),
	}
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"}}
}

func role(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: named(name), Rules: rules}
}

func rule(verbs []string, group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: resources}
}

func urls(verbs []string, paths ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, NonResourceURLs: paths}
}

func aggregateTo(name string) map[string]string {
	return map[string]string{"rbac.authorization.k8s.io/aggregate-to-" + name: "true"}
}

func aggregate(name string) *rbacv1.ClusterRole {
	selectors := []metav1.LabelSelector{{MatchLabels: aggregateTo(name)}}
	return &rbacv1.ClusterRole{ObjectMeta: named(name), AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: selectors}}
}

func partOf(name string, role *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	role.Labels = aggregateTo(name)
	return role
}

func bind(role, group string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: named(role),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
	}
}
