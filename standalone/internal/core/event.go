package core

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/internal/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const eventLifetime = time.Hour

// events are served because kubectl describe fails without them.
func events() store.Resource[*corev1.Event] {
	return store.Resource[*corev1.Event]{
		Name: "events", ShortNames: []string{"ev"}, Namespaced: true,
		Object: &corev1.Event{}, List: &corev1.EventList{},
		ValidName: store.PathSegmentName,
		Validate: func(e *corev1.Event) field.ErrorList {
			if e.Namespace != cmp.Or(e.InvolvedObject.Namespace, metav1.NamespaceDefault) {
				return field.ErrorList{field.Invalid(field.NewPath("involvedObject", "namespace"), e.InvolvedObject.Namespace, "does not match the event's namespace")}
			}
			return nil
		},
		Fields: func(e *corev1.Event) fields.Set {
			return fields.Set{
				"involvedObject.apiVersion":      e.InvolvedObject.APIVersion,
				"involvedObject.fieldPath":       e.InvolvedObject.FieldPath,
				"involvedObject.kind":            e.InvolvedObject.Kind,
				"involvedObject.name":            e.InvolvedObject.Name,
				"involvedObject.namespace":       e.InvolvedObject.Namespace,
				"involvedObject.resourceVersion": e.InvolvedObject.ResourceVersion,
				"involvedObject.uid":             string(e.InvolvedObject.UID),
				"reason":                         e.Reason,
				"reportingComponent":             e.ReportingController,
				"source":                         cmp.Or(e.Source.Component, e.ReportingController),
				"type":                           e.Type,
			}
		},
		Columns: apigroup.Table[*corev1.Event]{
			{Name: "Type", Description: "Normal or Warning.", Cell: func(e *corev1.Event) string { return e.Type }},
			{Name: "Reason", Description: "What happened, in a word.", Cell: func(e *corev1.Event) string { return e.Reason }},
			{Name: "Object", Description: "What it happened to.", Cell: func(e *corev1.Event) string {
				return strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name
			}},
			{Name: "Message", Description: "What happened, for people.", Cell: func(e *corev1.Event) string { return e.Message }},
		},
		Customize: func(r *store.REST) rest.Storage {
			r.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(eventLifetime.Seconds()), nil }
			return r
		},
	}
}
