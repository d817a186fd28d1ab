// Package core declares the resources of the core, events, coordination and storage groups that standalone mode serves.
package core

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"

	"github.com/vestibule/vestibule/standalone/internal/store"
)

// Groups returns the core group, and events.k8s.io, which uses the first one's storage and must be installed after it.
// Tokens is the subresource of service accounts.
func Groups(self *store.Self, tokens store.Declaration) (core, events store.Group) {
	view := &eventsView{}
	core = store.Group{Version: corev1.SchemeGroupVersion, Resources: []store.Declaration{
		namespaces(), configMaps(), coreEvents(view), resourceQuotas(self), limitRanges(), secrets(), serviceAccounts(), tokens,
	}}
	return core, store.Group{Version: eventsv1.SchemeGroupVersion, Resources: []store.Declaration{view}}
}
