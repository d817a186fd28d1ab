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

// Group returns admissionregistration.k8s.io.
func Group() store.Group {
	return store.Group{Version: v1.SchemeGroupVersion, Resources: []store.Declaration{
		mutatingWebhooks(), validatingWebhooks(),
		mutatingPolicies(), validatingPolicies(),
		mutatingBindings(), validatingBindings(),
	}}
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
