//go:build e2e

package kubectl

import "testing"

// TestQuickstartExample takes the files of examples/quickstart through the steps that make run suggests.
func TestQuickstartExample(t *testing.T) {
	const files = "../../../examples/quickstart/"
	s, _ := startImpatient(t)
	s.namespace = "default"
	s.want(0, "apply -f "+files+"configuration.yaml")
	s.want(3, "vestibule apply -f "+files+"workload.yaml")
	s.want(0, "get workloads -o name", `\A\z`)
	s.want(0, "get workloads -o name -l vestibule.dev/pending", "/web")
	s.want(0, "vestibule approve workload/web")
	s.want(0, "get workloads -o name", "/web")

	s.want(0, "apply -f "+files+"check.yaml")
	s.eventually(workload("probe", ""), "create -f - --dry-run=server", "would wait for check")
	s.want(1, "scale workload/web --replicas=3", "is staged")
	s.want(0, "vestibule approve workload/web --as=bob --as-group=sre"+digestOf(s), "the change has passed")
	s.want(0, "scale workload/web --replicas=3")
}
