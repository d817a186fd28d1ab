package rbac

import (
	"cmp"
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const (
	kindRole        = "Role"
	kindClusterRole = "ClusterRole"
)

// Group returns rbac.authorization.k8s.io. Nobody can grant through it what a does not allow them.
func Group(a *Authorizer) store.Group {
	return store.Group{
		Version:   rbacv1.SchemeGroupVersion,
		Resources: []store.Declaration{roles(a), clusterRoles(a), roleBindings(a), clusterRoleBindings(a)},
	}
}

func roles(a *Authorizer) store.Resource[*rbacv1.Role] {
	return store.Resource[*rbacv1.Role]{
		Name: "roles", Namespaced: true,
		Object: &rbacv1.Role{}, List: &rbacv1.RoleList{},
		CreateOnUpdate: true,
		ValidName:      store.PathSegmentName,
		Validate:       func(r *rbacv1.Role) field.ErrorList { return validateRules(r.Rules, true) },
		Authorize: func(ctx context.Context, r, old *rbacv1.Role) error {
			if old != nil && equality.Semantic.DeepEqual(r.Rules, old.Rules) {
				return nil
			}
			return a.checkRole(ctx, "roles", r.Name, r.Rules)
		},
	}
}

func clusterRoles(a *Authorizer) store.Resource[*rbacv1.ClusterRole] {
	return store.Resource[*rbacv1.ClusterRole]{
		Name:   "clusterroles",
		Object: &rbacv1.ClusterRole{}, List: &rbacv1.ClusterRoleList{},
		CreateOnUpdate: true,
		ValidName:      store.PathSegmentName,
		Validate: func(r *rbacv1.ClusterRole) field.ErrorList {
			return append(validateRules(r.Rules, false), validateAggregation(r.AggregationRule)...)
		},
		// Labels decide which roles gather this one's rules, so every change is checked.
		Authorize: func(ctx context.Context, r, old *rbacv1.ClusterRole) error {
			if r.AggregationRule != nil || old != nil && old.AggregationRule != nil {
				return a.checkRole(ctx, "clusterroles", r.Name, everything())
			}
			return a.checkRole(ctx, "clusterroles", r.Name, r.Rules)
		},
	}
}

func roleBindings(a *Authorizer) store.Resource[*rbacv1.RoleBinding] {
	return store.Resource[*rbacv1.RoleBinding]{
		Name: "rolebindings", Namespaced: true,
		Object: &rbacv1.RoleBinding{}, List: &rbacv1.RoleBindingList{},
		CreateOnUpdate: true,
		ValidName:      store.PathSegmentName,
		Default:        func(b *rbacv1.RoleBinding) { defaultBinding(&b.RoleRef, b.Subjects) },
		Validate:       func(b *rbacv1.RoleBinding) field.ErrorList { return validateBinding(b.RoleRef, b.Subjects, true) },
		ValidateUpdate: func(b, old *rbacv1.RoleBinding) field.ErrorList {
			return apivalidation.ValidateImmutableField(b.RoleRef, old.RoleRef, field.NewPath("roleRef"))
		},
		Authorize: func(ctx context.Context, b, old *rbacv1.RoleBinding) error {
			if old != nil && slices.Equal(b.Subjects, old.Subjects) {
				return nil
			}
			return a.checkBinding(ctx, "rolebindings", b.Name, b.RoleRef)
		},
		Columns: bindingColumns(func(b *rbacv1.RoleBinding) (rbacv1.RoleRef, []rbacv1.Subject) { return b.RoleRef, b.Subjects }),
	}
}

func clusterRoleBindings(a *Authorizer) store.Resource[*rbacv1.ClusterRoleBinding] {
	return store.Resource[*rbacv1.ClusterRoleBinding]{
		Name:   "clusterrolebindings",
		Object: &rbacv1.ClusterRoleBinding{}, List: &rbacv1.ClusterRoleBindingList{},
		CreateOnUpdate: true,
		ValidName:      store.PathSegmentName,
		Default:        func(b *rbacv1.ClusterRoleBinding) { defaultBinding(&b.RoleRef, b.Subjects) },
		Validate: func(b *rbacv1.ClusterRoleBinding) field.ErrorList {
			return validateBinding(b.RoleRef, b.Subjects, false)
		},
		ValidateUpdate: func(b, old *rbacv1.ClusterRoleBinding) field.ErrorList {
			return apivalidation.ValidateImmutableField(b.RoleRef, old.RoleRef, field.NewPath("roleRef"))
		},
		Authorize: func(ctx context.Context, b, old *rbacv1.ClusterRoleBinding) error {
			if old != nil && slices.Equal(b.Subjects, old.Subjects) {
				return nil
			}
			return a.checkBinding(ctx, "clusterrolebindings", b.Name, b.RoleRef)
		},
		Columns: bindingColumns(func(b *rbacv1.ClusterRoleBinding) (rbacv1.RoleRef, []rbacv1.Subject) { return b.RoleRef, b.Subjects }),
	}
}

func bindingColumns[T store.Object](parts func(T) (rbacv1.RoleRef, []rbacv1.Subject)) apigroup.Table[T] {
	columns := apigroup.Table[T]{{Name: "Role", Description: "The role that is granted.", Cell: func(b T) string {
		ref, _ := parts(b)
		return ref.Kind + "/" + ref.Name
	}}}
	for _, kind := range []string{rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind} {
		columns = append(columns, apigroup.Column[T]{Name: kind + "s", Description: "The subjects of this kind.", Wide: true, Cell: func(b T) string {
			var names []string
			_, subjects := parts(b)
			for _, s := range subjects {
				if s.Kind == rbacv1.ServiceAccountKind {
					s.Name = s.Namespace + "/" + s.Name
				}
				if s.Kind == kind {
					names = append(names, s.Name)
				}
			}
			return strings.Join(names, ", ")
		}})
	}
	return columns
}

func defaultBinding(ref *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	ref.APIGroup = cmp.Or(ref.APIGroup, rbacv1.GroupName)
	for i := range subjects {
		if s := &subjects[i]; s.Kind != rbacv1.ServiceAccountKind {
			s.APIGroup = cmp.Or(s.APIGroup, rbacv1.GroupName)
		}
	}
}

func validateRules(rules []rbacv1.PolicyRule, namespaced bool) field.ErrorList {
	var errs field.ErrorList
	for i, rule := range rules {
		at := field.NewPath("rules").Index(i)
		if len(rule.Verbs) == 0 {
			errs = append(errs, field.Required(at.Child("verbs"), "a rule needs at least one verb"))
		}
		switch {
		case len(rule.NonResourceURLs) > 0 && namespaced:
			errs = append(errs, field.Forbidden(at.Child("nonResourceURLs"), "only a ClusterRole can name URLs"))
		case len(rule.NonResourceURLs) > 0:
			if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
				errs = append(errs, field.Forbidden(at.Child("nonResourceURLs"), "a rule names either resources or URLs"))
			}
		default:
			if len(rule.APIGroups) == 0 {
				errs = append(errs, field.Required(at.Child("apiGroups"), `a rule needs at least one API group; the core group is ""`))
			}
			if len(rule.Resources) == 0 {
				errs = append(errs, field.Required(at.Child("resources"), "a rule needs at least one resource"))
			}
		}
	}
	return errs
}

func validateAggregation(rule *rbacv1.AggregationRule) field.ErrorList {
	if rule == nil {
		return nil
	}
	at := field.NewPath("aggregationRule", "clusterRoleSelectors")
	if len(rule.ClusterRoleSelectors) == 0 {
		return field.ErrorList{field.Required(at, "an aggregation rule needs at least one selector")}
	}
	var errs field.ErrorList
	for i := range rule.ClusterRoleSelectors {
		errs = append(errs, metav1validation.ValidateLabelSelector(&rule.ClusterRoleSelectors[i], metav1validation.LabelSelectorValidationOptions{}, at.Index(i))...)
	}
	return errs
}

func validateBinding(ref rbacv1.RoleRef, subjects []rbacv1.Subject, namespaced bool) field.ErrorList {
	at, kinds := field.NewPath("roleRef"), []string{kindClusterRole}
	if namespaced {
		kinds = append(kinds, kindRole)
	}
	errs := slices.Concat(
		apigroup.OneOf(at.Child("apiGroup"), &ref.APIGroup, rbacv1.GroupName),
		apigroup.OneOf(at.Child("kind"), &ref.Kind, kinds...),
		apigroup.Invalid(at.Child("name"), ref.Name, store.PathSegmentName(ref.Name, false)),
	)
	if ref.Name == "" {
		errs = append(errs, field.Required(at.Child("name"), ""))
	}
	for i, s := range subjects {
		at, group := field.NewPath("subjects").Index(i), rbacv1.GroupName
		errs = append(errs, apigroup.OneOf(at.Child("kind"), &s.Kind, rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind)...)
		if s.Name == "" {
			errs = append(errs, field.Required(at.Child("name"), ""))
		}
		if s.Kind == rbacv1.ServiceAccountKind {
			group = ""
			errs = append(errs, apigroup.Invalid(at.Child("name"), s.Name, apivalidation.ValidateServiceAccountName(s.Name, false))...)
			if !namespaced && s.Namespace == "" {
				errs = append(errs, field.Required(at.Child("namespace"), ""))
			}
		}
		errs = append(errs, apigroup.OneOf(at.Child("apiGroup"), &s.APIGroup, group)...)
	}
	return errs
}
