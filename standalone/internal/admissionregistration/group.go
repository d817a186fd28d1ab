// Package admissionregistration declares webhook configurations, CEL policies and their bindings.
//
// Upstream's admission plugins trust these objects to be defaulted and valid: a policy
// without defaults denies every write, and a webhook without them is never called.
package admissionregistration

import (
	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// Group returns admissionregistration.k8s.io. Access decides who may use a policy's parameters.
func Group(access Authorizer, self *store.Self) store.Group {
	params := parameters{access, self}
	return store.Group{Version: v1.SchemeGroupVersion, Resources: []store.Declaration{
		inGroup(mutatingWebhooks()), inGroup(validatingWebhooks()),
		inGroup(mutatingPolicies(params)), inGroup(validatingPolicies(params)),
		inGroup(mutatingBindings(params)), inGroup(validatingBindings(params)),
	}}
}

// inGroup sets what all of the group's resources have in common.
func inGroup[T store.Object](r store.Resource[T]) store.Resource[T] {
	r.Categories, r.NeedsResourceVersion, r.AnyFinalizer = []string{"api-extensions"}, true, true
	return r
}

// countGenerations returns a Prepare function that counts the changes to an object's spec.
func countGenerations[E any, T interface {
	*E
	store.Object
}, S any](spec func(T) S) func(obj, old T) {
	return func(obj, old T) {
		if old == nil {
			obj.SetGeneration(1)
		} else if !equality.Semantic.DeepEqual(spec(obj), spec(old)) {
			obj.SetGeneration(old.GetGeneration() + 1)
		}
	}
}
