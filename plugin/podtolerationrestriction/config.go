package podtolerationrestriction

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/codec/manifest"
)

// config is the plugin's section of the admission configuration file.
type config struct {
	metav1.TypeMeta `json:",inline"`
	// Default and Whitelist apply to namespaces that lack the annotations.
	Default   []corev1.Toleration `json:"default"`
	Whitelist []corev1.Toleration `json:"whitelist"`
	// RejectConflicts refuses a toleration that has the key of a default and other content.
	RejectConflicts bool `json:"rejectConflicts"`
}

func readConfig(section io.Reader) (config, error) {
	want := metav1.TypeMeta{APIVersion: "podtolerationrestriction.admission.k8s.io/v1alpha1", Kind: "Configuration"}
	c := config{TypeMeta: want}
	if err := manifest.Decode(section, &c); err != nil {
		return c, err
	}
	if c.TypeMeta != want {
		return c, fmt.Errorf("apiVersion and kind must be %s and %s, not %s and %s", want.APIVersion, want.Kind, c.APIVersion, c.Kind)
	}
	return c, append(validate(c.Default, field.NewPath("default")), validate(c.Whitelist, field.NewPath("whitelist"))...).ToAggregate()
}

// parse reads a namespace's annotation. As in Kubernetes, the case of field names does not matter.
func parse(text string) (tolerations []corev1.Toleration, err error) {
	if text = strings.TrimSpace(text); text == "" {
		return nil, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	// A misspelt "key" would otherwise make an entry that covers every key.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&tolerations); err != nil {
		return nil, fmt.Errorf("want a JSON array of tolerations: %w", err)
	}
	if tolerations == nil || decoder.InputOffset() < int64(len(text)) {
		return nil, errors.New("want one JSON array of tolerations and nothing else")
	}
	return tolerations, validate(tolerations, nil).ToAggregate()
}

func validate(tolerations []corev1.Toleration, at *field.Path) (errs field.ErrorList) {
	operators := []corev1.TolerationOperator{corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, t := range tolerations {
		if t.Operator != "" && !slices.Contains(operators, t.Operator) {
			errs = append(errs, field.NotSupported(at.Index(i).Child("operator"), t.Operator, operators))
		}
		if t.Effect != "" && !slices.Contains(effects, t.Effect) {
			errs = append(errs, field.NotSupported(at.Index(i).Child("effect"), t.Effect, effects))
		}
	}
	return errs
}
