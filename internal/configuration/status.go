package configuration

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vestibule/vestibule/apis/v1alpha1"
)

// nextStatus returns the status with this server's findings in it, and whether that needs a write.
// The findings are returned too. Pass them as reported, once the status has them.
//
// Any number of servers share a status, and their writes must come to an end even if they disagree, as replicas
// do during an upgrade. So a server adds what is missing at any time, but takes something out only when
// its own findings have changed, and it never writes merely because it would word a condition otherwise.
func (v view) nextStatus(c configuration, reported []v1alpha1.StepStatus) (next v1alpha1.InitializerConfigurationStatus, own []v1alpha1.StepStatus, changed bool) {
	stored, generation := c.object.Status, c.object.Generation
	for _, e := range c.entries {
		own = append(own, v.statusOf(e))
	}
	next = v1alpha1.InitializerConfigurationStatus{ObservedGeneration: generation, Conditions: slices.Clone(stored.Conditions)}
	steps, storedSteps := slices.Clone(own), slices.Concat(stored.Initializers, stored.Checks)
	if stored.ObservedGeneration == generation && len(storedSteps) == len(own) {
		retract := !equality.Semantic.DeepEqual(own, reported)
		for i := range own {
			steps[i] = v.merge(storedSteps[i], own[i], retract)
		}
		if equality.Semantic.DeepEqual(steps, storedSteps) {
			return stored, own, false
		}
	}

	var found []problem
	resources := sets.New[string]()
	for i, e := range c.entries {
		found = append(found, v.problemsOf(e, steps[i])...)
		resources.Insert(steps[i].Resources...)
		if e.isCheck {
			next.Checks = append(next.Checks, steps[i])
		} else {
			next.Initializers = append(next.Initializers, steps[i])
		}
	}
	next.Matches = cmp.Or(shortList(sets.List(resources)), "<none>")
	ready := condition(v1alpha1.ConditionReady, v1alpha1.ReasonInForce, found,
		v1alpha1.ReasonInvalid, v1alpha1.ReasonResourceNotFound, v1alpha1.ReasonFieldNotFound, v1alpha1.ReasonFieldCannotWait)
	watched := condition(v1alpha1.ConditionWatched, v1alpha1.ReasonWatched, found, v1alpha1.ReasonNeverWatched)
	if len(resources) == 0 {
		watched.Status, watched.Reason = metav1.ConditionUnknown, v1alpha1.ReasonNoResources
	}
	for _, condition := range []metav1.Condition{ready, watched} {
		condition.ObservedGeneration = generation
		meta.SetStatusCondition(&next.Conditions, condition)
	}
	return next, own, true
}

// merge adds a server's findings to a step's status. To retract is to drop what the server knows to be untrue.
func (v view) merge(stored, own v1alpha1.StepStatus, retract bool) v1alpha1.StepStatus {
	resources := sets.New(own.Resources...)
	for _, name := range stored.Resources {
		if !retract || !v.groups.Has(schema.ParseGroupResource(name).Group) {
			resources.Insert(name)
		}
	}
	merged := v1alpha1.StepStatus{Name: own.Name, Resources: sets.List(resources), Watched: sets.List(sets.New(own.Watched...).Insert(stored.Watched...))}
	if merged.UnknownFields = own.UnknownFields; len(stored.UnknownFields) > 0 && (!retract || len(own.Resources) == 0) {
		merged.UnknownFields = sets.List(sets.New(own.UnknownFields...).Insert(stored.UnknownFields...))
	}
	if !retract || own.Error != "" {
		merged.Error = cmp.Or(stored.Error, own.Error)
	}
	return merged
}

// condition is false for the first of reasons that a problem has, and otherwise true.
func condition(conditionType, trueReason string, found []problem, reasons ...string) metav1.Condition {
	for _, reason := range reasons {
		var messages []string
		for _, p := range found {
			if p.reason == reason && len(messages) < maxReported {
				messages = append(messages, strings.Join(strings.Fields(p.message), " ")) // kubectl prints only a first line.
			}
		}
		if len(messages) > 0 {
			return metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: strings.Join(messages, "; ")}
		}
	}
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: trueReason}
}
