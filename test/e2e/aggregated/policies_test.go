//go:build e2e

package aggregated

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
)

// betaPolicies makes a host before 1.36 serve mutating policies.
var betaPolicies = []string{"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"}

func (s *space) matchConstraints() string {
	return fmt.Sprintf(`{namespaceSelector: %s, resourceRules: [{operations: [CREATE], apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]}`, s.selector())
}

func TestBetaMutatingPoliciesApply(t *testing.T) {
	t.Parallel()
	s, emulating := newSpace(t), ownReplica(t, serverName, "--emulated-version=1.35")
	testkit.Must(t, emulating.Start(t.Context()))
	apply(t, `
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: %[2]s
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}"}
---
{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s}}`,
		s.name, s.matchConstraints())

	for name, r := range map[string]*replica{"default flags": primary, "emulating 1.35": emulating} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testkit.Eventually(t, func() error {
				w, err := workloads(r.admin, s.name).Create(t.Context(), workload("web"), dryRun)
				if err == nil && w.Labels["seen"] != "yes" {
					return fmt.Errorf("the labels are %v, so the policy was skipped", w.Labels)
				}
				return err
			})
		})
	}
}

// The shipped role cannot read config maps. This test is not parallel, since every replica logs the refusal.
func TestForbiddenParametersStopOnlyTheirPolicy(t *testing.T) {
	ctx, s := t.Context(), newSpace(t)
	apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: %[2]s
  paramKind: {apiVersion: v1, kind: ConfigMap}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny], paramRef: {name: limits, parameterNotFoundAction: Allow}}`, s.name, s.matchConstraints())
	t.Cleanup(func() {
		_, err := kubectl.Run(context.WithoutCancel(ctx), "delete", "validatingadmissionpolicybinding", s.name)
		testkit.Must(t, err)
	})

	r := ownReplica(t, serverName)
	testkit.Must(t, r.Start(ctx))
	testkit.Eventually(t, func() error {
		_, err := s.createOnce(r.admin, "web")
		return testkit.Refusal(err, http.StatusServiceUnavailable, "list configmaps")
	})
	testkit.Must(t, r.Ready(ctx))
	_, err := workloads(r.admin, "default").Create(ctx, workload("web"), dryRun)
	testkit.Must(t, err)
}
