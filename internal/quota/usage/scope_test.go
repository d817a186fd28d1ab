package usage

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestANegatedScopeSelectsTheOtherPods(t *testing.T) {
	const plain = `spec: {containers: [{}]}`
	const special = `spec: {activeDeadlineSeconds: 5, containers: [{resources: {limits: {cpu: 1}}}],
  affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{namespaces: [a]}]}}}`
	for scope, selected := range map[corev1.ResourceQuotaScope]string{
		"BestEffort": plain, "NotBestEffort": special, "Terminating": special, "NotTerminating": plain, "CrossNamespacePodAffinity": special,
	} {
		for _, object := range []string{plain, special, `{}`} {
			cost, err := measure(t, meter(t, true), jobs, object)
			if err != nil {
				t.Fatal(err)
			}
			for operator, negated := range map[corev1.ScopeSelectorOperator]bool{"Exists": false, "In": false, "DoesNotExist": true, "NotIn": true} {
				want := object != `{}` && (object == selected) != negated
				if got := cost.Meets(corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: operator}); got != want {
					t.Errorf("%s %s selects %s: %v, want %v", scope, operator, object, got, want)
				}
			}
		}
	}
}
