package standalone_test

import (
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestPolicyForPodsReadsAWorkloadsDefaults(t *testing.T) {
	ns := admin.newNamespace(t)
	install(t, validatingPolicy("defaults", `variables: [{name: pod, expression: object.spec.template.spec}], validations: [
 {expression: "variables.pod.dnsPolicy == 'ClusterFirst' && variables.pod.terminationGracePeriodSeconds == 30"},
 {expression: "!has(variables.pod.securityContext.runAsUser)"},
 {expression: "object.metadata.name != 'probe'"}]`))
	install(t, validatingBinding("defaults", inNamespace(ns)))
	testkit.Eventually(t, func() error {
		return testkit.Refusal(admin.try(t, workload(ns, "probe", "a:1")), 422, "denied request")
	})
	for _, version := range []string{"v1", "v1beta1"} {
		obj := workload(ns, "a", "a:1")
		obj.SetAPIVersion("sample.vestibule.dev/" + version)
		testkit.Must(t, admin.try(t, obj))
	}
}
