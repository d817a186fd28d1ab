package options

import (
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
)

// applyHost prepares the informers through which the enabled plugins watch the host.
func applyHost(*server.RecommendedConfig, kubernetes.Interface, []string) (admission.Decorators, error) {
	return nil, nil
}
