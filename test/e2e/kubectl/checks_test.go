//go:build e2e

package kubectl

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const (
	asCarol     = " --as=carol --as-group=approvers"
	describeWeb = "vestibule describe workload/web"
	rejectWeb   = "vestibule reject workload/web --reason=no-ticket" + asApprover
	resendWeb   = "vestibule resend workload/web" + asAlice
	withdrawWeb = "vestibule withdraw workload/web" + asAlice
	isStaged    = `The change is staged, and it waits for check "approve.example.com"`
	isRejected  = `check "approve.example.com" rejected it \(by bob\): no-ticket`
)

func TestChecks(t *testing.T) {
	s, _ := startImpatient(t)
	s.runChecked("create", testCheckedCreate)
	s.runChecked("review", testReviewOfChange)
	s.runChecked("several", testSeveralChecks)
	s.runChecked("resend", testResend)
	s.runChecked("resend-status", testResendOfStatus)
	s.runChecked("resend-edited", testResendAfterEdit)
	s.runChecked("resend-custom", testResendOfCustomResource)
	s.runChecked("apply", testApplyOfChange)
	for name, v := range plainVerbs {
		s.runChecked("plain-"+name, v.test)
	}
}

// setUpChecks installs the approval gate from the manual, and further checks for labelled workloads.
func setUpChecks(s shell) {
	manual, err := os.ReadFile("../../../docs/initializers/checks.md")
	cluster.Check(s.t, err)
	s.apply(string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(manual)[1]) + `
---
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: more-checks}
checks:
- name: pair.example.com
  rules: &workloads [{apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]
  objectSelector: {matchLabels: {step: pair}}
  subjects: &approvers [{kind: Group, name: approvers}]
  approvals: 2
- {name: hasty.example.com, rules: *workloads, subjects: *approvers, objectSelector: {matchLabels: {step: hasty}}, timeoutSeconds: 3}
- {name: status.example.com, rules: *workloads, subjects: *approvers, objectSelector: {matchLabels: {step: status}}, fields: [status]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: workload-editor}
rules:
- {apiGroups: [sample.vestibule.dev], resources: [workloads, workloads/scale], verbs: [create, get, list, watch, patch, update, delete]}
- {apiGroups: [sample.vestibule.dev], resources: [workloads/admissionreview], verbs: [get, delete]}`)
}

type described struct {
	Digest string
	Change initialization.Change
}

func describe(s shell) (d described) {
	s.t.Helper()
	cluster.Check(s.t, json.Unmarshal([]byte(s.want(0, describeWeb+" -o json")), &d))
	return d
}

func digestOf(s shell) string {
	s.t.Helper()
	return " --digest=" + describe(s).Digest
}

// pass approves "web" as a script would.
func pass(s shell) {
	s.t.Helper()
	s.want(0, approveWeb+digestOf(s), "approve.example.com approved")
}

// goLive has alice apply "web" with the image web:1, and bob approve it.
func goLive(s shell, apply string) {
	s.t.Helper()
	create := s.start(version("web:1"), apply)
	s.eventually("", "vestibule pending workloads", web+" +check approve.example.com +alice")
	pass(s)
	_ = create.cmd.Wait() // Its hold may have ended.
	s.want(0, "vestibule wait workload/web", "revealed")
}

// stage has alice ask for an image, on a server that does not hold her request for long.
func stage(s shell, image string) {
	s.t.Helper()
	s.start(version(image), "vestibule apply -f -"+asAlice).exits(3, "the change to "+web+" still waits for check approve.example.com; with --wait")
}

// suggested returns the command that a server's message ends with.
func suggested(c *command) string {
	_, line, _ := strings.Cut(c.stderr.String(), "run: kubectl ")
	line, _, _ = strings.Cut(line, "\n")
	return line
}

// testHeldChange has the verdicts come while the server holds the update.
func testHeldChange(s shell) {
	goLive(s, applyAndWait)
	hold := func(image, line string) *command {
		c := s.start(version(image), line)
		s.eventually("", describeWeb, `^ +\+ +- image: `+image)
		return c
	}
	apply := hold("web:2", "apply -f -"+asAlice)
	resend := s.start("", resendWeb+" --wait")
	resend.prints("Waiting for check approve.example.com")
	pass(s)
	apply.exits(0, web+" configured")
	resend.exits(0, web+" changed")

	apply = hold("web:3", applyAndWait+" --force-conflicts")
	s.want(0, rejectWeb)
	apply.exits(2, isRejected)
	apply = hold("web:4", applyAndWait+" --force-conflicts")
	s.want(0, withdrawWeb)
	apply.exits(2, `user "alice" withdrew it`)
	s.want(0, imageOfWeb, "^web:2$")
}

func testCheckedCreate(s shell) {
	manifest := workload("web", "scan")
	s.start(version("web:1"), "vestibule explain -f -").exits(0, "hidden until these checks have passed: approve.example.com$")
	s.start(manifest, "vestibule explain -f -").exits(0, `1/1 scan.example.com .*\n +Then it waits for these checks.*: approve.example.com$`)
	apply := s.start(manifest, applyAndWait)
	apply.prints("Waiting for 1/1 scan.example.com")
	wait := s.start("", "vestibule wait workload/web")
	s.want(1, "vestibule approve workload/web --override --reason=x", "--override is for checks")
	s.want(0, "vestibule approve workload/web", "scan.example.com approved; now waits for check approve.example.com")
	wait.prints("Waiting for check approve.example.com .*0 of 1 approvals from Group approvers")

	s.want(0, describeWeb+asApprover, `scan.example.com +done`, `approve.example.com +Open, 0 of 1 approvals +- +2\dh +fail +Group approvers`, `"bob" may answer`, `^Content:`)
	s.want(1, "vestibule approve workload/web --step=scan.example.com", "waits for check approve.example.com, not scan.example.com")
	s.want(1, withdrawWeb, "is a new object")
	s.want(1, resendWeb, "is a new object")
	s.want(1, approveWeb, `"alice" asks to create`, "image: web:1", "nothing was approved.*"+digestOf(s))
	s.want(0, approveWeb+" --reason=ticket-1"+digestOf(s), "approved; all checks have passed")
	wait.exits(0, web+" revealed")
	apply.exits(0, web+" is live")
	s.want(0, describeWeb, `approve.example.com +Passed +bob +alice .* ticket-1$`)

	apply = s.start(workload("api", ""), applyAndWait)
	apply.prints("Waiting for check")
	s.want(0, "vestibule reject workload/api --reason=no-ticket"+asApprover, "approve.example.com rejected")
	apply.exits(2, isRejected)
}

func testReviewOfChange(s shell) {
	goLive(s, applyAndWait)
	s.start(version("web:2"), "vestibule explain -f -").exits(0, "staged until these checks have passed: approve.example.com$")
	watch := s.start("", "vestibule pending workloads -w")
	stage(s, "web:2")
	watch.prints(web + ` +check approve.example.com +alice .* Staged: 0 of 1 approvals`)
	bare := s
	bare.namespace = "" // the word to complete comes last
	bare.want(0, "__complete vestibule approve --namespace="+s.namespace+" workload/w", "^workload/web$")
	bare.want(0, "__complete vestibule approve --namespace="+s.namespace+" workload/web --step a", "^approve.example.com$")
	s.want(0, "create rolebinding dave --clusterrole=workload-creator --user=dave")
	s.eventually("", describeWeb+" --as=dave", `(?s)"dave" may not answer.*diff is not shown: that takes the verb get on workloads.sample.vestibule.dev/admissionreview`)
	s.want(1, "vestibule resend --wait workload/web --as=dave", "must read the change")

	stale := digestOf(s)
	stage(s, "web:3")
	s.want(1, approveWeb+stale, "does not match --digest")
	s.want(1, rejectWeb+stale, "does not match --digest")
	digest := digestOf(s)
	s.want(1, approveWeb, `^  - +- image: web:1\n  \+ +- image: web:3$`, "nothing was approved.*"+digest)
	s.want(1, "vestibule approve workload/web --as=alice --as-group=approvers"+digest, "someone else must answer")
	s.want(1, "vestibule approve workload/web"+digest, "may not answer.*--override")
	s.want(1, approveWeb+" --override --reason=x"+digest, "only the group system:masters")
	s.want(0, approveWeb+" --dry-run"+digest, `would be approved \(dry run`)
	s.want(0, rejectWeb+" --dry-run", `would be rejected \(dry run`)
	s.want(3, "vestibule wait workload/web --timeout=1s", "still waits for check approve.example.com after 1s")

	wait := s.start("", "vestibule wait workload/web")
	s.want(0, `patch workload/web --subresource=status --type=merge -p {"status":{"replicas":1}}`)
	s.want(0, "vestibule approve workload/web --override --reason=outage"+digest, "overridden; the change has passed")
	wait.prints("Waiting for resend")
	s.want(0, resendWeb, web+" changed")
	wait.exits(0, web+" changed")
	watch.prints(web + " .* Changed$")
	s.want(0, describeWeb, `approve.example.com +Overridden +admin +alice .* outage$`)

	stage(s, "web:4")
	s.want(0, rejectWeb)
	watch.prints("Unchanged: " + isRejected)
	s.want(0, describeWeb, "^Outcome: +Rejected: "+isRejected, "first run: kubectl vestibule withdraw")
	s.want(2, "vestibule wait workload/web", isRejected)
	s.want(2, resendWeb, isRejected)
	s.want(0, withdrawWeb, "the change by alice is withdrawn")
	s.want(1, withdrawWeb, "its last change has ended")
	s.want(0, imageOfWeb, "^web:3$")
}

func testSeveralChecks(s shell) {
	goLive(s, applyAndWait)
	apply := s.start(strings.Replace(workload("web", "pair"), "web:1", "web:2", 1), applyAndWait)
	apply.prints("Waiting for check .*pair.example.com")
	digest := digestOf(s)
	s.want(1, approveWeb+digest, "name one with --step: .*pair.example.com")
	s.want(0, approveWeb+" --step=pair.example.com"+digest, "restartPolicy: Always", `now waits for .*"pair.example.com" \(1 of 2 approvals`)
	s.want(0, approveWeb+digest, "approve.example.com approved")
	s.want(1, approveWeb+digest, `"bob" has approved check pair.example.com already`)
	s.want(0, "vestibule approve workload/web"+asCarol+digest, "pair.example.com approved")
	apply.exits(0, web+" is live")
	s.want(0, describeWeb, `pair.example.com +Passed +bob, carol`)
}

func testResend(s shell) {
	goLive(s, applyAndWait)
	s.want(1, resendWeb, "has no staged change")
	apply := s.start(version("web:2"), "apply --server-side -f -"+asAlice)
	apply.exits(1, isStaged)
	s.want(3, resendWeb, "with --wait")

	// The commands in the server's messages name their namespace.
	bare := s
	bare.namespace = ""
	resend := bare.start("", suggested(apply)+asAlice)
	resend.prints("Waiting for check")
	s.want(0, "annotate workload/web written=meanwhile")
	pass(s)
	resend.exits(0, web+" changed")
	s.want(0, "get workload/web -o yaml", "image: web:2", "written: meanwhile")

	stage(s, "web:3") // The resend has left no manager to conflict with.
	other := s.start("", "scale workload/web --replicas=0")
	other.exits(1, `a different change by user "alice" is staged`)
	resend = s.start("", resendWeb+" --wait")
	resend.prints("Waiting for check")
	bare.want(0, suggested(other))
	resend.exits(2, `user "admin" withdrew it`)

	s.want(1, "scale workload/web --replicas=0"+asAlice, isStaged)
	pass(s)
	s.want(0, resendWeb)
	s.want(0, "get workload/web -o yaml", "image: web:2", "^  replicas: 0$")
}

func testResendOfStatus(s shell) {
	goLive(s, applyAndWait)
	s.want(1, "label workload/web --overwrite step=status"+asAlice, "is staged")
	s.want(0, approveWeb+digestOf(s))
	s.want(0, resendWeb)
	s.want(1, `patch workload/web --subresource=status --type=merge -p {"status":{"replicas":7}}`, "is staged")
	s.want(0, approveWeb+digestOf(s), `\+ +replicas: 7`)
	s.want(0, "vestibule resend workload/web")
	s.want(0, "get workload/web -o=jsonpath={.status.replicas}", "^7$")
}

// testResendAfterEdit has a label bring an object under a check, and its image edited while that waits.
func testResendAfterEdit(s shell) {
	s.want(0, "label namespace "+s.namespace+" example.com/review-")
	s.eventually(version("web:1"), "vestibule explain -f -", "and no check")
	s.apply(version("web:1"))
	s.want(1, "label workload/web --overwrite step=pair"+asAlice, "is staged")
	digest := digestOf(s)
	s.want(0, approveWeb+digest)
	s.want(0, "vestibule approve workload/web"+asCarol+digest)
	s.want(0, "edit workload/web")
	s.want(2, resendWeb, "is not changed")
	s.want(0, imageOfWeb, "^web:2$")
	s.want(0, "vestibule pending workloads", "No pending objects")
}

// testResendOfCustomResource has a change in a version that is not the preferred one, and replicas under another name.
func testResendOfCustomResource(s shell) {
	s.apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.com}
spec:
  group: example.com
  names: {kind: Pool, plural: pools}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema: &any {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
  - {name: v1beta1, served: true, storage: false, schema: *any}`)
	const pool = "{apiVersion: example.com/v1beta1, kind: Pool, metadata: {name: p}, spec: {size: 1, zone: a}}"
	s.eventually(pool, "apply -f -", "created")
	s.apply(`
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: pools}
checks:
- {name: pool.example.com, subjects: [{kind: Group, name: approvers}], rules: [{apiGroups: [example.com], apiVersions: [v1], resources: [pools]}]}`)
	const rezone = `patch pools.v1beta1.example.com/p --type=merge -p {"spec":{"zone":"b"}}`
	s.eventually("", rezone+" --dry-run=server", "would wait for check")
	for _, line := range []string{rezone, "scale pool/p --replicas=4"} {
		s.want(1, line, "is staged")
		s.want(0, "annotate pool/p --overwrite written="+strings.Fields(line)[0])
		digest := regexp.MustCompile(`--digest=\w+`).FindString(s.want(0, "vestibule describe pool/p"))
		s.want(0, "vestibule approve pool/p --override --reason=test "+digest)
		s.want(0, "vestibule resend pool/p", "changed")
		s.want(0, "get pool/p -o yaml", "written: "+strings.Fields(line)[0])
	}
	s.want(0, "get pool/p -o=jsonpath={.spec}", `^{"size":4,"zone":"b"}$`)
}

func testApplyOfChange(s shell) {
	goLive(s, applyAndWait)
	waiting := func(image string) *command {
		s.t.Helper()
		apply := s.start(version(image), applyAndWait)
		apply.prints("Waiting for check approve.example.com")
		return apply
	}
	replaced, apply := waiting("web:2"), waiting("web:3")
	replaced.exits(2, "another change has taken its place")
	s.start(version("web:4"), "vestibule apply -f - --wait").exits(2, `a different change by user "alice" is staged`)
	s.start(version("web:1"), applyAndWait).exits(0, "is live")
	s.start(version("web:3"), applyAndWait+" --timeout=4s").exits(3, "after 4s")
	second := waiting("web:3")
	pass(s)
	apply.exits(0, web+" is live")
	second.exits(0, web+" is live")
	s.want(0, imageOfWeb, "^web:3$")

	s.start(workload("web", "hasty"), applyAndWait).exits(2, `"hasty.example.com" did not pass within 3s`)
	apply = waiting("web:5")
	s.want(0, rejectWeb)
	apply.exits(2, isRejected)
	apply = waiting("web:6")
	s.want(0, "delete workload/web")
	apply.exits(2, "was deleted while")
	s.want(0, "vestibule pending workloads", "No pending objects")
}
