package rbac

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// maxListedRules bounds the message of a refusal.
const maxListedRules = 20

// checkRole refuses rules that the requester neither holds nor has the verb escalate for.
func (a *Authorizer) checkRole(ctx context.Context, resource, name string, rules []rbacv1.PolicyRule) error {
	if a.may(ctx, "escalate", resource, name) {
		return nil
	}
	return a.checkHeld(ctx, resource, name, rules)
}

// checkBinding refuses a role whose rules the requester does not hold, unless they have the verb bind on it.
func (a *Authorizer) checkBinding(ctx context.Context, resource, name string, ref rbacv1.RoleRef) error {
	if a.may(ctx, "bind", strings.ToLower(ref.Kind)+"s", ref.Name) {
		return nil
	}
	rules, err := a.rulesOf(ref, request.NamespaceValue(ctx))
	if err != nil {
		return apierrors.NewForbidden(rbacv1.Resource(resource), name, fmt.Errorf("%w; binding a role that does not exist takes the verb bind on it", err))
	}
	return a.checkHeld(ctx, resource, name, rules)
}

func (a *Authorizer) may(ctx context.Context, verb, resource, name string) bool {
	requester, _ := request.UserFrom(ctx)
	decision, _, _ := a.Authorize(ctx, authorizer.AttributesRecord{
		User: requester, Verb: verb, ResourceRequest: true,
		APIGroup: rbacv1.GroupName, Resource: resource, Namespace: request.NamespaceValue(ctx), Name: name,
	})
	return decision == authorizer.DecisionAllow
}

func (a *Authorizer) checkHeld(ctx context.Context, resource, name string, rules []rbacv1.PolicyRule) error {
	requester, ok := request.UserFrom(ctx)
	if !ok {
		return apierrors.NewUnauthorized("the request has no user")
	}
	covered, lacking := validation.Covers(a.Rules(requester, request.NamespaceValue(ctx)), rules)
	if covered {
		return nil
	}
	described := sets.New[string]()
	for _, rule := range lacking {
		described.Insert(describe(rule))
	}
	list := sets.List(described)
	if len(list) > maxListedRules {
		list = append(list[:maxListedRules], fmt.Sprintf("and %d more", len(list)-maxListedRules))
	}
	return apierrors.NewForbidden(rbacv1.Resource(resource), name,
		fmt.Errorf("user %q is attempting to grant RBAC permissions not currently held: %s", requester.GetName(), strings.Join(list, "; ")))
}

// describe prints a rule as Covers returns them: one verb on one thing.
func describe(rule rbacv1.PolicyRule) string {
	if len(rule.NonResourceURLs) > 0 {
		return fmt.Sprintf("%s %q", rule.Verbs[0], rule.NonResourceURLs[0])
	}
	text := fmt.Sprintf("%s %s in API group %q", rule.Verbs[0], rule.Resources[0], rule.APIGroups[0])
	if len(rule.ResourceNames) > 0 {
		text += fmt.Sprintf(" named %q", rule.ResourceNames[0])
	}
	return text
}

// everything is what an aggregation rule can gather.
func everything() []rbacv1.PolicyRule {
	all := []string{"*"}
	return []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
}
