package configuration

import (
	"fmt"
	"slices"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

// maxErrorLength keeps a status small, whatever the compiler has to say.
const maxErrorLength = 1024

// view is what one server has seen.
type view struct {
	resources  map[schema.GroupResource]storedResource
	groups     sets.Set[string] // that it stores, or once did
	watched    func(resource schema.GroupResource, step string) bool
	schemas    Schemas
	compiledIn func(resource schema.GroupResource, check string) bool
}

// isAnswered reports whether anything has been seen that could answer for the entry. People need not watch for a check.
func (v view) isAnswered(resource schema.GroupResource, e *entry) bool {
	switch {
	case e.webhook != nil:
		return true
	case e.isCheck:
		return len(e.step.Subjects) > 0 || v.compiledIn != nil && v.compiledIn(resource, e.step.Name)
	}
	return v.watched(resource, e.step.Name)
}

// statusOf returns the status that an entry would have if there were no other server.
func (v view) statusOf(e *entry) v1alpha1.StepStatus {
	resources, watched, unknown := sets.New[string](), sets.New[string](), sets.New[string]()
	for resource, stored := range v.resources {
		covering := slices.DeleteFunc(slices.Clone(e.rules), func(rule admissionregistrationv1.Rule) bool {
			return !covers(rule, resource) || !inScope(rule, stored.namespaced)
		})
		if len(covering) > 0 && len(e.fields) > 0 {
			unknown.Insert(unknownFields(v.schemas, resource, versionOf(v.schemas, resource, covering), e.fields)...)
		}
		for _, rule := range covering {
			for _, name := range namesFor(rule, resource) {
				resources.Insert(name)
				if v.isAnswered(resource, e) {
					watched.Insert(name)
				}
			}
		}
	}
	status := v1alpha1.StepStatus{Name: e.step.Name, Resources: sets.List(resources), Watched: sets.List(watched)}
	if len(unknown) > 0 {
		status.UnknownFields = sets.List(unknown)
	}
	if len(e.invalid) > 0 {
		status.Error = fmt.Sprintf("%.*s", maxErrorLength, e.invalid[0].Error())
	}
	return status
}

// namesFor returns how a status lists a resource that the rule covers. Wildcards stay, or it could have thousands.
func namesFor(rule admissionregistrationv1.Rule, resource schema.GroupResource) (names []string) {
	if slices.Contains(rule.Resources, resource.Resource) {
		names = append(names, resource.String())
	}
	if slices.Contains(rule.Resources, wildcard) && !skippedByWildcards(resource) {
		if slices.Contains(rule.APIGroups, wildcard) {
			resource.Group = wildcard
		}
		names = append(names, schema.GroupResource{Group: resource.Group, Resource: wildcard}.String())
	}
	return names
}

// problem is why a step may not do what its author meant.
type problem struct{ reason, message string }

// problemsOf judges an entry by its status. The view only supplies suggestions.
func (v view) problemsOf(e *entry, status v1alpha1.StepStatus) []problem {
	var found []problem
	add := func(reason, detail string) {
		found = append(found, problem{reason, e.title() + ": " + detail})
	}
	if status.Error != "" {
		add(v1alpha1.ReasonInvalid, status.Error)
	}
	for _, rule := range e.rules {
		for _, detail := range v.notFound(rule, status.Resources) {
			add(v1alpha1.ReasonResourceNotFound, detail+", so it is not gated")
		}
	}
	for _, path := range status.UnknownFields {
		add(v1alpha1.ReasonFieldNotFound, fmt.Sprintf("field %q is not found in the version that the rule names, so it guards all but metadata and status; a path cannot lead into a list", path))
	}
	for _, detail := range blockedWrites(e, status.Resources) {
		add(v1alpha1.ReasonFieldCannotWait, detail)
	}
	switch unwatched := sets.New(status.Resources...).Delete(status.Watched...); {
	case len(unwatched) == 0:
	case e.isCheck:
		add(v1alpha1.ReasonNeverWatched, "it has no webhook or subjects, and is not compiled in, so writes to "+shortList(sets.List(unwatched))+" will wait for its timeout")
	default:
		add(v1alpha1.ReasonNeverWatched, "nobody has watched for it yet, so new "+shortList(sets.List(unwatched))+" will wait for an answer or its timeout")
	}
	return found
}

// blockedWrites describes what a check would stop, by guarding a field that Kubernetes sets through a subresource that cannot wait.
func blockedWrites(e *entry, found []string) (details []string) {
	for _, write := range []struct{ resource, field, subresource, effect string }{
		{"pods", "spec.nodeName", "binding", "no pod that it matches can be scheduled"},
		{"pods", "status.conditions", "binding", "no pod that it matches can be scheduled"},
		{"pods", "metadata.labels", "binding", "no pod that it matches can be scheduled to a node with a zone or a region"},
		{"namespaces", "spec.finalizers", "finalize", "no namespace that it matches can finish its deletion"},
	} {
		i := slices.IndexFunc(e.fields, func(path []string) bool { return strings.HasPrefix(write.field+".", strings.Join(path, ".")+".") })
		if i >= 0 && slices.ContainsFunc(e.rules, func(rule admissionregistrationv1.Rule) bool {
			resource := schema.GroupResource{Resource: write.resource}
			return covers(rule, resource) && sets.New(found...).HasAny(namesFor(rule, resource)...)
		}) {
			details = append(details, fmt.Sprintf("field %q guards %s, which is set through %s/%s. That cannot wait for a check, so %s; name narrower fields, or none for the default",
				strings.Join(e.fields[i], "."), write.field, write.resource, write.subresource, write.effect))
		}
	}
	return details
}

// notFound describes each resource of a rule that none of its groups has, or else each group that has none of its resources.
func (v view) notFound(rule admissionregistrationv1.Rule, found []string) (details []string) {
	groups, resources := sets.New[string](), sets.New[string]()
	for _, name := range found {
		if r := schema.ParseGroupResource(name); listed(rule.APIGroups, r.Group) && slices.Contains(rule.Resources, r.Resource) {
			groups.Insert(r.Group)
			resources.Insert(r.Resource)
		}
	}
	var scope string
	if s := ptr.Deref(rule.Scope, admissionregistrationv1.AllScopes); s != admissionregistrationv1.AllScopes {
		scope = " with scope " + string(s)
	}
	for _, resource := range rule.Resources {
		if !resources.Has(resource) {
			details = append(details, fmt.Sprintf("resource %q is not found in apiGroups %q%s%s", resource, rule.APIGroups, scope, v.suggest(rule, resource)))
		}
	}
	if len(details) > 0 || slices.Contains(rule.APIGroups, wildcard) {
		return details
	}
	for _, group := range rule.APIGroups {
		if !groups.Has(group) {
			details = append(details, fmt.Sprintf("group %q has none of the resources %q%s", group, rule.Resources, scope))
		}
	}
	return details
}

// suggest names the stored resources that are the plural of name, or have that name in another group.
func (v view) suggest(rule admissionregistrationv1.Rule, name string) string {
	spellings := []string{name, name + "s", name + "es", strings.TrimSuffix(name, "y") + "ies"}
	similar := sets.New[string]()
	for resource := range v.resources {
		if slices.Contains(spellings, resource.Resource) && !covers(rule, resource) {
			similar.Insert(resource.String())
		}
	}
	if len(similar) == 0 {
		return ""
	}
	return " (did you mean " + shortList(sets.List(similar)) + "?)"
}

func shortList(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
