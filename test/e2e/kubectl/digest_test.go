//go:build e2e

package kubectl

import (
	"encoding/json"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

func testBoundApproval(s shell) {
	digest := func() string {
		var d struct{ Digest string }
		cluster.Check(s.t, json.Unmarshal([]byte(s.want(0, "vestibule describe workload/web -o json"+asApprover)), &d))
		return " --digest=" + d.Digest
	}
	const mismatch = "does not match --digest"
	hang(s, "scan")
	first := digest()
	s.want(0, "vestibule describe workload/web"+asApprover, `^Content:$`, `^ +- image: web:1$`, first+"$")
	s.want(1, "vestibule approve workload/web --digest=", "--digest is empty")

	s.want(0, "delete workload/web")
	hang(s, "scan")
	s.want(1, "vestibule approve workload/web"+first, mismatch)
	s.want(1, "vestibule reject workload/web --reason=no"+first, mismatch)

	second := digest()
	s.want(0, "label workloads -l vestibule.dev/pending edited=yes")
	s.want(1, "vestibule approve workload/web"+second, mismatch)

	third := digest()
	report(s, "a message is no edit")
	s.want(0, "vestibule approve workload/web"+third, "scan.example.com approved")
	s.want(1, approveWeb+third, mismatch)
	s.want(0, approveWeb+digest(), "revealed")
}
