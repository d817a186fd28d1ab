package standalone

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server"
)

var (
	coreEvents  = corev1.SchemeGroupVersion.WithResource("events")
	groupEvents = eventsv1.SchemeGroupVersion.WithResource("events")
)

// unifyEvents has admission see each event as one of the core group, in which it is stored. Otherwise the group
// events.k8s.io would be a way around initializers and quotas. Webhooks and policies match either, as equivalents.
func unifyEvents(c *server.Config) {
	c.AdmissionControl = asCoreEvents{c.AdmissionControl.(mutatorValidator)}
	c.EquivalentResourceRegistry = runtime.NewEquivalentResourceRegistryWithIdentity(func(resource schema.GroupResource) string {
		if resource == groupEvents.GroupResource() {
			resource = coreEvents.GroupResource()
		}
		return resource.String()
	})
}

type asCoreEvents struct{ mutatorValidator }

func (e asCoreEvents) Admit(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return e.mutatorValidator.Admit(ctx, asCoreEvent(a), o)
}

func (e asCoreEvents) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	return e.mutatorValidator.Validate(ctx, asCoreEvent(a), o)
}

func asCoreEvent(a admission.Attributes) admission.Attributes {
	if a.GetResource() == groupEvents {
		return coreEventAttributes{a}
	}
	return a
}

// coreEventAttributes leave the objects as they are: the core type is the internal version of both groups.
type coreEventAttributes struct{ admission.Attributes }

func (coreEventAttributes) GetResource() schema.GroupVersionResource { return coreEvents }

func (coreEventAttributes) GetKind() schema.GroupVersionKind {
	return coreEvents.GroupVersion().WithKind("Event")
}
