package persistentvolumelabel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
)

// zoneSeparator joins the zones of a replicated volume in one label, as the scheduler expects.
const zoneSeparator = "__"

// place labels a volume, and confines it to nodes in the same place unless its own affinity already
// speaks of zone or region. It reports whether it changed the affinity.
func place(volume *corev1.PersistentVolume, t Topology) bool {
	var requirements []corev1.NodeSelectorRequirement
	set := func(key string, values []string) {
		metav1.SetMetaDataLabel(&volume.ObjectMeta, key, strings.Join(values, zoneSeparator))
		requirements = append(requirements, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values})
	}
	if len(t.Zones) > 0 {
		set(corev1.LabelTopologyZone, sets.List(sets.New(t.Zones...)))
	}
	if t.Region != "" {
		set(corev1.LabelTopologyRegion, []string{t.Region})
	}

	if volume.Spec.NodeAffinity == nil {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{}
	}
	if volume.Spec.NodeAffinity.Required == nil {
		volume.Spec.NodeAffinity.Required = &corev1.NodeSelector{}
	}
	selector := volume.Spec.NodeAffinity.Required
	for _, term := range selector.NodeSelectorTerms {
		for _, existing := range term.MatchExpressions {
			if slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool { return r.Key == existing.Key }) {
				return false
			}
		}
	}
	if len(selector.NodeSelectorTerms) == 0 {
		selector.NodeSelectorTerms = make([]corev1.NodeSelectorTerm, 1)
	}
	// Terms are alternatives, so each one needs the requirements.
	for i := range selector.NodeSelectorTerms {
		term := &selector.NodeSelectorTerms[i]
		term.MatchExpressions = append(term.MatchExpressions, requirements...)
	}
	return true
}

func (t Topology) validate() error {
	if len(t.Zones) == 0 && t.Region == "" {
		return errors.New("it has neither a zone nor a region")
	}
	if slices.Contains(t.Zones, "") {
		return errors.New("a zone is empty")
	}
	for _, value := range append([]string{t.Region, strings.Join(t.Zones, zoneSeparator)}, t.Zones...) {
		if faults := validation.IsValidLabelValue(value); len(faults) > 0 {
			return fmt.Errorf("%q cannot be a label's value: %s", value, faults[0])
		}
	}
	return nil
}
