package admit

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
)

const wildcard = "*"

// Resource says which requests an admitter gets, and in what form.
type Resource struct {
	// Names are plural resource names, as in a webhook's rule: "pods",
	// "pods/status", "*". A name does not match its subresources.
	Names []string
	// Scope limits the match to namespaced or cluster-scoped objects. The
	// default is both.
	Scope registrationv1.ScopeType
	// Group is the API group: "" for the core group, "*" for all.
	Group string
	// Version is the version in which the admitter gets objects. Requests in
	// other versions match too, and are converted. With "*", objects come in
	// the version of the request.
	Version string
	// ObjectType is a pointer to the Go type of the objects, such as
	// &corev1.Pod{}. The default is *unstructured.Unstructured. Mutate and
	// Validate ignore it.
	ObjectType runtime.Object
	// Operations are those to admit. The default is Create and Update.
	Operations []admission.Operation
	// IncludeFinalization also matches an update that does nothing but remove
	// finalizers from an object that is being deleted. By default an admitter
	// is not asked about those, so that a rule which is newer than an object
	// cannot keep it terminating for ever.
	IncludeFinalization bool

	// validating is kept here so that it survives the wrapping of an Admitter.
	validating bool
}

var allOperations = []admission.Operation{admission.Create, admission.Update, admission.Delete, admission.Connect}

// validate refuses what would otherwise match nothing, in silence.
func (r Resource) validate() error {
	var errs []error
	if len(r.Names) == 0 {
		errs = append(errs, errors.New(`Resource.Names is empty: give plural names such as "pods", or "*"`))
	}
	for _, name := range r.Names {
		if name == "" || name != strings.ToLower(name) {
			errs = append(errs, fmt.Errorf(`Resource.Names has %q: give plural, lower-case names such as "pods"`, name))
		}
	}
	if r.Version == "" || strings.Contains(r.Version+r.Group, "/") {
		errs = append(errs, fmt.Errorf(`Resource has Group %q and Version %q: give a group such as "apps" and a version such as "v1", or "*"`, r.Group, r.Version))
	}
	if !slices.Contains([]registrationv1.ScopeType{"", registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope}, r.Scope) {
		errs = append(errs, fmt.Errorf("Resource.Scope is %q: give Namespaced, Cluster or nothing", r.Scope))
	}
	for _, operation := range r.Operations {
		if !slices.Contains(allOperations, operation) {
			errs = append(errs, fmt.Errorf("Resource.Operations has %q: give some of %v", operation, allOperations))
		}
	}
	if r.ObjectType != nil && reflect.TypeOf(r.ObjectType).Kind() != reflect.Pointer {
		errs = append(errs, fmt.Errorf("Resource.ObjectType is a %T: give a pointer", r.ObjectType))
	}
	return errors.Join(errs...)
}

func (r Resource) operations() []admission.Operation {
	if len(r.Operations) == 0 {
		return []admission.Operation{admission.Create, admission.Update}
	}
	return r.Operations
}

func (r Resource) rule() registrationv1.RuleWithOperations {
	rule := registrationv1.RuleWithOperations{Rule: registrationv1.Rule{
		APIGroups:   []string{r.Group},
		APIVersions: []string{r.Version},
		Resources:   slices.Clone(r.Names),
		Scope:       new(cmp.Or(r.Scope, registrationv1.AllScopes)),
	}}
	for _, operation := range r.operations() {
		rule.Operations = append(rule.Operations, registrationv1.OperationType(operation))
	}
	return rule
}

// hasWildcard reports whether r matches resources that it does not name.
func (r Resource) hasWildcard() bool {
	return r.Group == wildcard || slices.ContainsFunc(r.Names, func(name string) bool { return strings.HasPrefix(name, wildcard) })
}
