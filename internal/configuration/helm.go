package configuration

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// isHelmRecord reports whether Helm keeps a release in the object. Wildcards skip those, and a rule that names secrets does not.
// The type alone would let any secret skip a wildcard. With this name, it cannot stand in for the one that a program reads.
func isHelmRecord(obj runtime.Object) bool {
	secret, ok := obj.(*corev1.Secret)
	return ok && secret.Type == "helm.sh/release.v1" && strings.HasPrefix(secret.Name, "sh.helm.release.v1.")
}
