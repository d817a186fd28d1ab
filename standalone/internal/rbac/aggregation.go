package rbac

import (
	"context"
	"errors"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"

	"github.com/vestibule/vestibule/standalone/internal/controller"
)

// NewAggregator returns the controller that gives each cluster role with an aggregation rule the rules of the roles it selects.
func NewAggregator(client rbacclient.ClusterRoleInterface, informer rbacinformers.ClusterRoleInformer) (*controller.Controller, error) {
	lister := informer.Lister()
	c := controller.New("cluster-role-aggregation", func(ctx context.Context, _ string) error {
		roles, err := lister.List(labels.Everything())
		if err != nil {
			return err
		}
		slices.SortFunc(roles, func(a, b *rbacv1.ClusterRole) int { return strings.Compare(a.Name, b.Name) })
		var errs []error
		for _, role := range roles {
			if role.AggregationRule == nil {
				continue
			}
			if rules := gather(role, roles); !equality.Semantic.DeepEqual(rules, role.Rules) {
				role = role.DeepCopy()
				role.Rules = rules
				_, err := client.Update(ctx, role, metav1.UpdateOptions{FieldManager: "cluster-role-aggregation"})
				errs = append(errs, err)
			}
		}
		return errors.Join(errs...)
	})
	return c, c.Watch(informer.Informer(), func(metav1.Object) { c.Queue.Add("all") })
}

// gather follows aggregation rules down to the roles that have none, so that a cycle cannot keep a rule alive.
func gather(into *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for found := []*rbacv1.ClusterRole{into}; len(found) > 0; found = found[1:] {
		if found[0].AggregationRule == nil {
			for _, rule := range found[0].Rules {
				if !slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(r, rule) }) {
					rules = append(rules, rule)
				}
			}
			continue
		}
		var rest []*rbacv1.ClusterRole
		for _, role := range all {
			if selects(found[0].AggregationRule, role) {
				found = append(found, role)
			} else {
				rest = append(rest, role)
			}
		}
		all = rest
	}
	return rules
}

func selects(rule *rbacv1.AggregationRule, role *rbacv1.ClusterRole) bool {
	return slices.ContainsFunc(rule.ClusterRoleSelectors, func(s metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&s)
		return err == nil && selector.Matches(labels.Set(role.Labels))
	})
}
