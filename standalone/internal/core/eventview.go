package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/vestibule/vestibule/internal/server/apigroup"
	"github.com/vestibule/vestibule/standalone/internal/store"
)

// eventsView serves the core group's events as events.k8s.io, whose internal version is the core type.
type eventsView struct{ stored *store.REST }

func (*eventsView) AddToScheme(scheme *runtime.Scheme, version schema.GroupVersion) {
	scheme.AddKnownTypes(version, &eventsv1.Event{}, &eventsv1.EventList{})
	scheme.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}, &corev1.Event{}, &corev1.EventList{})
	utilruntime.Must(errors.Join(addEventConversions(scheme), scheme.AddFieldLabelConversionFunc(version.WithKind("Event"), coreEventField)))
}

func (v *eventsView) AddStorage(paths map[string]rest.Storage, _ *runtime.Scheme, _ schema.GroupVersion, _ generic.RESTOptionsGetter) error {
	strict, served := *v.stored.Store, *v.stored
	strict.CreateStrategy, strict.UpdateStrategy = strictCreate{strict.CreateStrategy}, strictUpdate{strict.UpdateStrategy}
	strict.DestroyFunc = nil // The core group owns the storage.
	served.Store = &strict
	paths["events"] = &served
	return nil
}

// coreEventField translates a term of a field selector.
func coreEventField(label, value string) (string, string, error) {
	part, isPart := strings.CutPrefix(label, "regarding.")
	switch {
	case isPart && eventFields(&corev1.Event{}).Has("involvedObject."+part):
		return "involvedObject." + part, value, nil
	case label == "reportingController":
		return "reportingComponent", value, nil
	case slices.Contains([]string{"reason", "type", "metadata.name", "metadata.namespace"}, label):
		return label, value, nil
	}
	return "", "", fmt.Errorf("field label not supported: %s", label)
}

// strictCreate adds what events.k8s.io asks of a new event. As in Kubernetes, errors name most fields as the core type does.
type strictCreate struct{ rest.RESTCreateStrategy }

func (s strictCreate) Validate(ctx context.Context, obj runtime.Object) field.ErrorList {
	e := obj.(*corev1.Event)
	errs := slices.Concat(
		renameController(s.RESTCreateStrategy.Validate(ctx, obj)), validateSeries(e.Series),
		apivalidation.ValidateObjectMeta(&e.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata")),
		store.QualifiedFinalizers(field.NewPath("metadata", "finalizers"), e.Finalizers),
		apigroup.OneOf(field.NewPath("type"), &e.Type, corev1.EventTypeNormal, corev1.EventTypeWarning),
	)
	if e.EventTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("eventTime"), ""))
	}
	return append(errs, forbid("is deprecated, and must be unset", map[string]bool{
		"firstTimestamp": e.FirstTimestamp.IsZero(), "lastTimestamp": e.LastTimestamp.IsZero(), "count": e.Count == 0, "source": e.Source == corev1.EventSource{},
	})...)
}

// strictUpdate lets only the series and the metadata change.
type strictUpdate struct{ rest.RESTUpdateStrategy }

func (s strictUpdate) ValidateUpdate(ctx context.Context, obj, oldObj runtime.Object) field.ErrorList {
	e, old, same := obj.(*corev1.Event), oldObj.(*corev1.Event), equality.Semantic.DeepEqual
	errs := renameController(s.RESTUpdateStrategy.ValidateUpdate(ctx, obj, oldObj))
	if !same(e.Series, old.Series) {
		errs = append(errs, validateSeries(e.Series)...)
	}
	return append(errs, forbid(apivalidation.FieldImmutableErrorMsg, map[string]bool{
		"involvedObject": e.InvolvedObject == old.InvolvedObject, "related": same(e.Related, old.Related),
		"type": e.Type == old.Type, "action": e.Action == old.Action, "reason": e.Reason == old.Reason, "message": e.Message == old.Message,
		"reportingController": e.ReportingController == old.ReportingController, "reportingInstance": e.ReportingInstance == old.ReportingInstance,
		"source": e.Source == old.Source, "count": e.Count == old.Count, "eventTime": e.EventTime.Equal(&old.EventTime),
		"firstTimestamp": e.FirstTimestamp.Equal(&old.FirstTimestamp), "lastTimestamp": e.LastTimestamp.Equal(&old.LastTimestamp),
	})...)
}

func renameController(errs field.ErrorList) field.ErrorList {
	for _, err := range errs {
		if err.Field == "reportingComponent" {
			err.Field = "reportingController"
		}
	}
	return errs
}

func validateSeries(series *corev1.EventSeries) field.ErrorList {
	var errs field.ErrorList
	if series != nil && series.Count < 2 {
		errs = append(errs, field.Invalid(field.NewPath("series", "count"), series.Count, "must be at least 2"))
	}
	if series != nil && series.LastObservedTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("series", "lastObservedTime"), ""))
	}
	return errs
}
