package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

const (
	eventLifetime        = time.Hour
	maxEventWordBytes    = 128
	maxEventMessageBytes = 1024
)

// coreEvents gives its storage to view.
func coreEvents(view *eventsView) store.Resource[*corev1.Event] {
	return store.Resource[*corev1.Event]{
		Name: "events", ShortNames: []string{"ev"}, Namespaced: true,
		Object: &corev1.Event{}, List: &corev1.EventList{},
		ValidName:      store.PathSegmentName,
		CreateOnUpdate: true, AnyFinalizer: true,
		Validate: validateEvent,
		Fields:   eventFields,
		Columns:  eventColumns(),
		Customize: func(r *store.REST) rest.Storage {
			r.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(eventLifetime.Seconds()), nil }
			view.stored = r
			return r
		},
	}
}

func eventFields(e *corev1.Event) fields.Set {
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
}

// validateEvent asks more of an event that has an eventTime, as only the newer recorders set one.
func validateEvent(e *corev1.Event) field.ErrorList {
	misplaced := field.ErrorList{field.Invalid(field.NewPath("involvedObject", "namespace"), e.InvolvedObject.Namespace, "does not match the event's namespace")}
	if e.EventTime.IsZero() {
		if e.Namespace != cmp.Or(e.InvolvedObject.Namespace, metav1.NamespaceDefault) {
			return misplaced
		}
		return nil
	}
	word := func(name, value string) field.ErrorList {
		switch {
		case value == "":
			return field.ErrorList{field.Required(field.NewPath(name), "an event with an eventTime needs it")}
		case len(value) > maxEventWordBytes:
			return field.ErrorList{field.TooLong(field.NewPath(name), "", maxEventWordBytes)}
		}
		return nil
	}
	errs := slices.Concat(
		apigroup.Invalid(field.NewPath("reportingComponent"), e.ReportingController, content.IsLabelKey(e.ReportingController)),
		word("reportingInstance", e.ReportingInstance), word("action", e.Action), word("reason", e.Reason),
	)
	if len(e.Message) > maxEventMessageBytes {
		errs = append(errs, field.TooLong(field.NewPath("message"), "", maxEventMessageBytes))
	}
	if e.InvolvedObject.Namespace == "" && e.Namespace != metav1.NamespaceDefault && e.Namespace != metav1.NamespaceSystem {
		errs = append(errs, misplaced...)
	}
	return errs
}

func eventColumns() apigroup.Columns[*corev1.Event] {
	firstSeen := func(e *corev1.Event) time.Time { return cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time) }
	since := func(t time.Time) string { return metatable.ConvertToHumanReadableDateType(metav1.NewTime(t)) }
	name := apigroup.NameColumn[*corev1.Event]()
	name.Wide = true
	return apigroup.Columns[*corev1.Event]{
		{Name: "Last Seen", Description: "The time since it last happened.", Cell: func(e *corev1.Event) string {
			if e.Series != nil {
				return since(e.Series.LastObservedTime.Time)
			}
			return since(cmp.Or(e.LastTimestamp.Time, firstSeen(e)))
		}},
		{Name: "Type", Description: "Normal or Warning.", Cell: func(e *corev1.Event) string { return e.Type }},
		{Name: "Reason", Description: "What happened, in a word.", Cell: func(e *corev1.Event) string { return e.Reason }},
		{Name: "Object", Description: "What it happened to.", Cell: func(e *corev1.Event) string {
			return strings.TrimSuffix(strings.ToLower(e.InvolvedObject.Kind)+"/"+e.InvolvedObject.Name, "/")
		}},
		{Name: "Subobject", Description: "The part that it happened to.", Wide: true, Cell: func(e *corev1.Event) string { return e.InvolvedObject.FieldPath }},
		{Name: "Source", Description: "What reported it.", Wide: true, Cell: func(e *corev1.Event) string {
			return strings.TrimSuffix(cmp.Or(e.Source.Component, e.ReportingController)+", "+cmp.Or(e.Source.Host, e.ReportingInstance), ", ")
		}},
		{Name: "Message", Description: "What happened, for people.", Cell: func(e *corev1.Event) string { return strings.TrimSpace(e.Message) }},
		{Name: "First Seen", Description: "The time since it first happened.", Wide: true, Cell: func(e *corev1.Event) string { return since(firstSeen(e)) }},
		{Name: "Count", Description: "How often it happened.", Wide: true, Count: func(e *corev1.Event) int {
			if e.Series != nil {
				return int(e.Series.Count)
			}
			return int(cmp.Or(e.Count, 1))
		}},
		name,
	}
}
