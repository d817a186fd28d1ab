package configuration

import (
	"maps"
	"slices"
	"sync/atomic"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

const wildcard = "*"

// index finds the entries that concern a resource, at a cost that does not grow with the others.
type index struct {
	entries []*entry
	// byResource is filled on demand, since a wildcard covers resources that nobody has named. It is copied on write.
	byResource atomic.Pointer[map[schema.GroupResource][]candidate]
}

// candidate is an entry with those of its rules that cover one resource.
type candidate struct {
	*entry
	covering []admissionregistrationv1.Rule
}

// newIndex takes either the checks or the initializers of entries.
func newIndex(entries []*entry, checks bool) *index {
	x := &index{entries: slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.isCheck != checks })}
	x.byResource.Store(&map[schema.GroupResource][]candidate{})
	return x
}

func (x *index) candidates(resource schema.GroupResource) []candidate {
	known := x.byResource.Load()
	found, ok := (*known)[resource]
	if ok {
		return found
	}
	for _, e := range x.entries {
		covering := slices.DeleteFunc(slices.Clone(e.rules), func(rule admissionregistrationv1.Rule) bool { return !covers(rule, resource) })
		if len(covering) > 0 {
			found = append(found, candidate{e, covering})
		}
	}
	extended := maps.Clone(*known)
	extended[resource] = found
	x.byResource.CompareAndSwap(known, &extended) // the loser of a race fills it next time
	return found
}

// covers ignores versions: otherwise a create through another version would get past the rule.
func covers(rule admissionregistrationv1.Rule, resource schema.GroupResource) bool {
	if !listed(rule.APIGroups, resource.Group) {
		return false
	}
	return slices.Contains(rule.Resources, resource.Resource) || slices.Contains(rule.Resources, wildcard) && !skippedByWildcards(resource)
}

func inScope(rule admissionregistrationv1.Rule, namespaced bool) bool {
	switch ptr.Deref(rule.Scope, admissionregistrationv1.AllScopes) {
	case admissionregistrationv1.NamespacedScope:
		return namespaced
	case admissionregistrationv1.ClusterScope:
		return !namespaced
	}
	return true
}

func listed(items []string, item string) bool {
	return slices.Contains(items, item) || slices.Contains(items, wildcard)
}

// skippedByWildcards reports whether an administrator may need the resource to replace or remove a dead initializer,
// or an initializer may need it to run: to take its lock, and to report.
func skippedByWildcards(resource schema.GroupResource) bool {
	switch resource.Group {
	case corev1.GroupName:
		return resource.Resource == "namespaces" || resource.Resource == "resourcequotas" || resource.Resource == "events"
	case "events.k8s.io":
		return resource.Resource == "events"
	case "coordination.k8s.io":
		return resource.Resource == "leases"
	case rbacv1.GroupName, admissionregistrationv1.GroupName, "apiextensions.k8s.io", v1alpha1.SchemeGroupVersion.Group:
		return true
	}
	return false
}
