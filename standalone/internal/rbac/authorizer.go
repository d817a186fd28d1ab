// Package rbac stores roles and bindings, and authorizes requests by them.
package rbac

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/informers"
	rbaclisters "k8s.io/client-go/listers/rbac/v1"
	"k8s.io/client-go/tools/cache"
)

const bySubject = "vestibule.dev/subject"

// Authorizer decides requests from the roles and bindings in informers' caches.
type Authorizer struct {
	roles           rbaclisters.RoleLister
	clusterRoles    rbaclisters.ClusterRoleLister
	bindings        cache.Indexer
	clusterBindings cache.Indexer
	synced          []cache.DoneChecker
}

// NewAuthorizer returns an Authorizer that works once factory is started.
func NewAuthorizer(factory informers.SharedInformerFactory) (*Authorizer, error) {
	v1 := factory.Rbac().V1()
	a := &Authorizer{
		roles:           v1.Roles().Lister(),
		clusterRoles:    v1.ClusterRoles().Lister(),
		bindings:        v1.RoleBindings().Informer().GetIndexer(),
		clusterBindings: v1.ClusterRoleBindings().Informer().GetIndexer(),
		synced: []cache.DoneChecker{
			v1.Roles().Informer().HasSyncedChecker(), v1.ClusterRoles().Informer().HasSyncedChecker(),
			v1.RoleBindings().Informer().HasSyncedChecker(), v1.ClusterRoleBindings().Informer().HasSyncedChecker(),
		},
	}
	for _, indexer := range []cache.Indexer{a.bindings, a.clusterBindings} {
		if err := indexer.AddIndexers(cache.Indexers{bySubject: subjectKeys}); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Authorize allows the members of system:masters everything, and others what a role that is bound to them allows.
func (a *Authorizer) Authorize(ctx context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	requester := request.GetUser()
	if requester == nil {
		return authorizer.DecisionNoOpinion, "", nil
	}
	if slices.Contains(requester.GetGroups(), user.SystemPrivilegedGroup) {
		return authorizer.DecisionAllow, "", nil
	}
	// Just after a start, an empty cache would refuse what is allowed.
	for _, informer := range a.synced {
		if cache.IsDone(informer) {
			continue
		}
		select {
		case <-informer.Done():
		case <-ctx.Done():
			return authorizer.DecisionNoOpinion, "", fmt.Errorf("roles and bindings are not loaded yet: %w", context.Cause(ctx))
		}
	}
	var missing []string
	for _, ref := range a.boundRoles(requester, request.GetNamespace()) {
		rules, err := a.rulesOf(ref, request.GetNamespace())
		if err != nil {
			missing = append(missing, err.Error())
		}
		for i := range rules {
			if allows(&rules[i], request) {
				return authorizer.DecisionAllow, "RBAC: allowed by " + ref.Kind + " " + ref.Name, nil
			}
		}
	}
	if len(missing) > 0 {
		return authorizer.DecisionNoOpinion, "RBAC: " + strings.Join(missing, ", "), nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}

// Rules returns every rule that applies to a user in a namespace, or to the whole server if namespace is empty.
func (a *Authorizer) Rules(u user.Info, namespace string) []rbacv1.PolicyRule {
	var all []rbacv1.PolicyRule
	for _, ref := range a.boundRoles(u, namespace) {
		rules, _ := a.rulesOf(ref, namespace) // A missing role grants nothing.
		all = append(all, rules...)
	}
	return all
}

func (a *Authorizer) boundRoles(u user.Info, namespace string) []rbacv1.RoleRef {
	var refs []rbacv1.RoleRef
	add := func(kind, name string) {
		// ByIndex fails only for an unknown index.
		bindings, _ := a.clusterBindings.ByIndex(bySubject, subjectKey("", kind, name))
		for _, binding := range bindings {
			refs = append(refs, binding.(*rbacv1.ClusterRoleBinding).RoleRef)
		}
		bindings, _ = a.bindings.ByIndex(bySubject, subjectKey(namespace, kind, name))
		for _, binding := range bindings {
			refs = append(refs, binding.(*rbacv1.RoleBinding).RoleRef)
		}
	}
	add(rbacv1.UserKind, u.GetName())
	for _, group := range u.GetGroups() {
		add(rbacv1.GroupKind, group)
	}
	return refs
}

func (a *Authorizer) rulesOf(ref rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, error) {
	if ref.Kind == kindRole {
		role, err := a.roles.Roles(namespace).Get(ref.Name)
		if err != nil {
			return nil, err
		}
		return role.Rules, nil
	}
	role, err := a.clusterRoles.Get(ref.Name)
	if err != nil {
		return nil, err
	}
	return role.Rules, nil
}

// subjectKey starts with a length because a request can put any text, slashes too, in its namespace.
func subjectKey(namespace, kind, name string) string {
	return strconv.Itoa(len(namespace)) + "/" + namespace + "/" + kind + "/" + name
}

func subjectKeys(obj any) ([]string, error) {
	var (
		namespace string
		subjects  []rbacv1.Subject
		keys      []string
	)
	switch binding := obj.(type) {
	case *rbacv1.RoleBinding:
		namespace, subjects = binding.Namespace, binding.Subjects
	case *rbacv1.ClusterRoleBinding:
		subjects = binding.Subjects
	}
	for _, s := range subjects {
		if s.Kind == rbacv1.ServiceAccountKind {
			s.Kind, s.Name = rbacv1.UserKind, serviceaccount.MakeUsername(cmp.Or(s.Namespace, namespace), s.Name)
		}
		keys = append(keys, subjectKey(namespace, s.Kind, s.Name))
	}
	return keys, nil
}

func allows(rule *rbacv1.PolicyRule, request authorizer.Attributes) bool {
	if !lists(rule.Verbs, request.GetVerb()) {
		return false
	}
	if !request.IsResourceRequest() {
		return slices.ContainsFunc(rule.NonResourceURLs, func(url string) bool {
			prefix, wild := strings.CutSuffix(url, "*")
			return url == request.GetPath() || wild && strings.HasPrefix(request.GetPath(), prefix)
		})
	}
	if !lists(rule.APIGroups, request.GetAPIGroup()) || len(rule.ResourceNames) > 0 && !slices.Contains(rule.ResourceNames, request.GetName()) {
		return false
	}
	if sub := request.GetSubresource(); sub != "" {
		return lists(rule.Resources, request.GetResource()+"/"+sub) || slices.Contains(rule.Resources, "*/"+sub)
	}
	return lists(rule.Resources, request.GetResource())
}

func lists(values []string, value string) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}
