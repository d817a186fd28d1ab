// Package core declares the resources of the core and storage groups that standalone mode serves.
package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// Group returns the core group.
func Group(self *store.Self) store.Group {
	return store.Group{
		Version:   corev1.SchemeGroupVersion,
		Resources: []store.Declaration{namespaces(), configMaps(), events(), resourceQuotas(self), limitRanges()},
	}
}
