//go:build e2e

package kubectl

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const (
	asAlice    = " --as=alice"
	asApprover = " --as=bob --as-group=approvers"
	web        = `workload\.sample\.vestibule\.dev/web`
)

// setUp installs an initializer that people answer, a scanner before it for labelled workloads, and the checks.
func setUp(s shell) {
	setUpChecks(s)
	s.apply(`
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: approval}
initializers:
- name: approval.example.com
  rules:
  - {apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}
  namespaceSelector:
    matchLabels: {example.com/approval: required}
  timeoutSeconds: 86400
  subjects:
  - {kind: Group, name: approvers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: workload-approver}
rules:
- apiGroups: [sample.vestibule.dev]
  resources: [workloads]
  verbs: [get, list, watch, patch, initialize]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: workload-approvers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: workload-approver}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: approvers}
---
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: a-scanner}
initializers:
- name: scan.example.com
  rules: [{apiGroups: [sample.vestibule.dev], apiVersions: ["*"], resources: [workloads]}]
  objectSelector: {matchLabels: {step: scan}}
  subjects: [{kind: ServiceAccount, namespace: security, name: scanner}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: workload-creator}
rules: [{apiGroups: [sample.vestibule.dev], resources: [workloads], verbs: [create, get, list, watch, patch]}]`)
	s.eventually(workload("probe", "scan"), "create -f - --dry-run=server", "initializers would run .*scan.example.com")
}

func workload(name, step string) string {
	return fmt.Sprintf(`
apiVersion: sample.vestibule.dev/v1
kind: Workload
metadata: {name: %s, labels: {step: %q}}
spec:
  template:
    spec:
      containers: [{name: web, image: "web:1"}]`, name, step)
}

// hang starts alice's apply of the workload "web", and returns when that is pending.
func hang(s shell, step string) *command {
	s.t.Helper()
	apply := s.start(workload("web", step), "apply -f -"+asAlice)
	s.eventually("", "vestibule pending workloads", web)
	return apply
}

// report sets the progress message of "web", as an initializer would.
func report(s shell, message string) {
	s.t.Helper()
	var obj struct{ State initialization.State }
	cluster.Check(s.t, json.Unmarshal([]byte(s.want(0, "vestibule describe workload/web -o json")), &obj))
	obj.State.Message = message
	state, err := json.Marshal(obj.State)
	cluster.Check(s.t, err)
	s.start("", "annotate workloads --overwrite -l "+initialization.Label, initialization.Annotation+"="+string(state)).exits(0)
}

func testApproval(s shell) {
	s.want(0, "vestibule pending", "No pending objects found in approval namespace")
	apply := hang(s, "scan")
	s.want(0, "vestibule pending -A", `^NAMESPACE +NAME +STEP +CREATOR +AGE +TIME LEFT +MESSAGE$`, `^approval +`+web+` +1/2 scan.example.com +alice +\d+s +\dm`)
	watch := s.start("", "vestibule pending workloads -w")
	watch.prints(`1/2 scan.example.com`)
	wait := s.start("", "vestibule wait workload/web"+asAlice)
	wait.prints(`Waiting for 1/2 scan.example.com`)

	report(s, "layer 3\x1b[2J of 7")
	watch.prints(`layer 3.* of 7`)
	wait.prints(`layer 3.* of 7`)
	s.want(1, "vestibule approve workload/web --step=approval.example.com"+asApprover, "waits for scan.example.com, not approval.example.com; nothing was changed")
	s.want(1, "vestibule approve workload/web"+asApprover, `Forbidden.*ServiceAccount security/scanner`)
	s.want(0, "vestibule approve workload web", "scan.example.com approved; now waits for 2/2 approval.example.com")
	s.want(0, "vestibule describe workload/web", `Creator: +alice`, `1/2 scan.example.com +done`, `2/2 approval.example.com +running .* Group approvers`)

	s.want(1, "vestibule approve workload/web"+asAlice, `Forbidden.*"initialize"`)
	s.want(0, "vestibule approve workload/web --dry-run=server"+asApprover, `approved; revealed \(server dry run\)`)
	s.want(0, "vestibule approve workload/web --step=approval.example.com"+asApprover, "approval.example.com approved; revealed")
	wait.exits(0, web+" revealed")
	watch.prints(web + ` .* Revealed$`)
	apply.exits(0, web+" created")

	s.want(0, "vestibule wait workload/web", web+" revealed")
	s.want(0, "vestibule describe workload/web", `Status: +Revealed`)
	s.want(1, "vestibule approve workload/web", "is not pending")
}

func testRejection(s shell) {
	apply := hang(s, "")
	watch := s.start("", "vestibule pending -w"+asApprover)
	watch.prints(web)
	wait := s.start("", "vestibule wait workload/web")
	wait.prints("Waiting for")

	s.want(3, "vestibule wait workload/web --timeout=1s", "still waits for 1/1 approval.example.com after 1s")
	s.start("", "vestibule reject workload/web"+asApprover, "--reason=no change\x1b[2J ticket").exits(0, "approval.example.com rejected")
	wait.exits(2, "failed: .*no change.* ticket")
	apply.exits(1, "Forbidden.*approval.example.com.*no change.* ticket")
	watch.prints("Failed: .*no change.* ticket")
	s.want(1, "vestibule wait workload/web", "NotFound")
}

func testDeletion(s shell) {
	apply := hang(s, "")
	wait := s.start("", "vestibule wait workload/web -o yaml")
	wait.prints("Waiting for")
	s.want(0, "delete workload/web")
	wait.exits(2, "^phase: Deleted$", "was deleted while it waited for approval.example.com")
	apply.exits(1, "was deleted while it waited")
}

func testFormats(s shell) {
	hang(s, "scan")
	type item struct {
		Name, Namespace, Kind, Phase, Initializer string
		Step, Steps                               int
	}
	want := []item{{"web", "formats", "Workload", "Pending", "scan.example.com", 1, 2}}
	for _, format := range []string{"json", "yaml"} {
		var got struct{ Items []item }
		cluster.Check(s.t, yaml.Unmarshal([]byte(s.want(0, "vestibule pending -o "+format)), &got))
		if diff := cmp.Diff(want, got.Items); diff != "" {
			s.t.Errorf("%s (-want +got):\n%s", format, diff)
		}
	}
	s.want(0, "vestibule pending"+asAlice, web, "Warning: not searched, because you may not list them")
	s.want(1, "vestibule pending -A"+asAlice, "you may not list any resource across all namespaces")
	s.want(1, "vestibule pending wokloads", `the server doesn't have a resource type "wokloads"`)
}

func testCompletion(s shell) {
	hang(s, "scan")
	namespace := " --namespace=" + s.namespace
	s.namespace = "" // the word to complete comes last
	s.want(0, "__complete vestibule ap", `^approve\b`)
	s.want(0, "__complete vestibule pending work", `^workloads.sample.vestibule.dev$`)
	s.want(0, "__complete vestibule approve"+namespace+" work", "^"+web+"$")
	s.want(0, "__complete vestibule approve"+namespace+" workload/w", "^workload/web$")
	s.want(0, "__complete vestibule approve"+namespace+" workload/web --step s", "^scan.example.com$")
}

func testExplain(s shell) {
	s.start(workload("web", "scan"), "vestibule explain -f -"+asAlice).exits(0,
		`1\. AlwaysPullImages \(mutating\)\n(.*\n)? +\+ spec.template.spec.containers\[name=web\].imagePullPolicy: "Always"`,
		`2\. DefaultTolerationSeconds \(mutating\)\n +warned: DefaultTolerationSeconds \(warn only\) would have changed this request: spec.template.spec.tolerations$`,
		`1/2 scan.example.com \(fails after 5m; only ServiceAccount security/scanner\)\n +2/2 approval.example.com`)
	refused := workload("web", "") + `
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]`
	s.start(refused, "vestibule explain -f -"+asAlice).exits(2, `Refused by LimitPodHardAntiAffinityTopology \(403\): .*topologyKey`)
	s.start(refused, "vestibule explain -f - -o json").exits(2, `"plugin": "LimitPodHardAntiAffinityTopology"`)
	s.start(strings.Replace(refused, "containers", "contaners", 1), "vestibule explain -f -").exits(2, `Refused by the server \(400\): .*contaners`)
	s.want(0, "vestibule pending workloads", "No pending objects found")
}

// testTroubleshooting follows docs/operating/troubleshooting.md.
func testTroubleshooting(s shell) {
	const describe, scanner = "vestibule describe workload/web", "system:serviceaccount:security:scanner"
	hang(s, "scan")
	s.want(1, "get workload/web", "to see its progress: kubectl vestibule pending workloads.sample.vestibule.dev -n troubleshooting")
	s.want(0, "vestibule pending workloads.sample.vestibule.dev", web+" +1/2 scan.example.com")
	s.want(0, describe+" --as="+scanner, "lacks a role that grants get, list, watch, patch, initialize on workloads.sample.vestibule.dev")

	s.want(0, "create rolebinding scanners --clusterrole=workload-approver --serviceaccount=security:scanner --serviceaccount=security:other")
	s.eventually("", describe+" --as="+scanner, "may take this step")
	s.want(0, describe+" --as="+scanner, "scan.example.com has reported nothing", "check that it is running")
	s.want(0, describe+" --as=system:serviceaccount:security:other", "may not take this step: its subjects are ServiceAccount security/scanner")
}
