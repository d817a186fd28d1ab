package core

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
)

func addEventConversions(scheme *runtime.Scheme) error {
	return errors.Join(
		addConversion(scheme, toCoreEvent),
		addConversion(scheme, fromCoreEvent),
		addConversion(scheme, func(l *eventsv1.EventList) corev1.EventList {
			return corev1.EventList{ListMeta: l.ListMeta, Items: convertEach(l.Items, toCoreEvent)}
		}),
		addConversion(scheme, func(l *corev1.EventList) eventsv1.EventList {
			return eventsv1.EventList{ListMeta: l.ListMeta, Items: convertEach(l.Items, fromCoreEvent)}
		}),
	)
}

func toCoreEvent(e *eventsv1.Event) corev1.Event {
	return corev1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Type: e.Type, Action: e.Action, Reason: e.Reason, Message: e.Note, InvolvedObject: e.Regarding, Related: e.Related,
		Source: e.DeprecatedSource, FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp, Count: e.DeprecatedCount,
	}
}

func fromCoreEvent(e *corev1.Event) eventsv1.Event {
	return eventsv1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Type: e.Type, Action: e.Action, Reason: e.Reason, Note: e.Message, Regarding: e.InvolvedObject, Related: e.Related,
		DeprecatedSource: e.Source, DeprecatedFirstTimestamp: e.FirstTimestamp, DeprecatedLastTimestamp: e.LastTimestamp, DeprecatedCount: e.Count,
	}
}

func addConversion[From, To any](scheme *runtime.Scheme, convert func(*From) To) error {
	return scheme.AddConversionFunc((*From)(nil), (*To)(nil), func(from, to any, _ conversion.Scope) error {
		*to.(*To) = convert(from.(*From))
		return nil
	})
}

func convertEach[From, To any](items []From, convert func(*From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(&items[i])
	}
	return converted
}
