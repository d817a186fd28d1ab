package noderestriction

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// nodeWrite judges a write by node self to the named Node. A create has no old object, and a delete no new one.
func nodeWrite(self, name string, node, old *corev1.Node) (violations adapter.Violations) {
	metadata, spec := field.NewPath("metadata"), field.NewPath("spec")
	if name != self {
		violations.Add(metadata.Child("name"), "node %q may not write node %q", self, name)
		return violations
	}
	if node == nil {
		return nil
	}
	if old == nil {
		old = &corev1.Node{} // a node registers with its taints and owners
	} else {
		if !equality.Semantic.DeepEqual(node.Spec.Taints, old.Spec.Taints) {
			violations.Add(spec.Child("taints"), "node %q may not change its taints", self)
		}
		if !equality.Semantic.DeepEqual(node.OwnerReferences, old.OwnerReferences) {
			violations.Add(metadata.Child("ownerReferences"), "node %q may not change its owners", self)
		}
	}
	//nolint:staticcheck // The field is deprecated, but a node may still read the config map that it names.
	if node.Spec.ConfigSource != nil && !equality.Semantic.DeepEqual(node.Spec.ConfigSource, old.Spec.ConfigSource) {
		violations.Add(spec.Child("configSource"), "node %q may not set its configuration source", self)
	}
	for _, key := range changedKeys(node.Labels, old.Labels) {
		if reserved(key) {
			violations.Add(metadata.Child("labels").Key(key), "node %q may not set, change or remove this label", self)
		}
	}
	return violations
}

func reserved(label string) bool {
	domain, _, ok := strings.Cut(label, "/")
	domain = "." + domain
	return ok && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")) && !kubeletapis.IsKubeletLabel(label)
}

func changedKeys(a, b map[string]string) []string {
	changed := sets.KeySet(a).SymmetricDifference(sets.KeySet(b))
	for key, value := range a {
		if b[key] != value {
			changed.Insert(key)
		}
	}
	return sets.List(changed)
}
