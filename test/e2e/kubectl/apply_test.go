//go:build e2e

package kubectl

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

const (
	applyAndWait = "vestibule apply -f - --wait" + asAlice
	approveWeb   = "vestibule approve workload/web" + asApprover
	imageOfWeb   = "get workload/web -o=jsonpath={.spec.template.spec.containers[0].image}"
)

// startImpatient starts a server whose holds are over at once, as they are for a step that takes days.
func startImpatient(t *testing.T) (shell, *cluster.Process) {
	_, err := cluster.Find("kubectl")
	cluster.Check(t, err)
	server, kubeconfig, err := cluster.Standalone(t.Context(), filepath.Join(t.TempDir(), "data"), "--initializer-wait=1s")
	cluster.Check(t, err)
	start(t, server)
	s := newShell(t, kubeconfig)
	setUp(s)
	return s, server
}

func TestApply(t *testing.T) {
	s, server := startImpatient(t)
	t.Run("across a restart", func(t *testing.T) {
		outer := s.t
		s := shell{t, s.kubeconfig, s.bin, "default"}
		apply := s.start(workload("web", "scan"), "vestibule apply -f - --wait")
		apply.prints("Waiting for 1/1 scan.example.com")
		cluster.Check(t, server.Kill())
		cluster.Check(t, server.Start(outer.Context()))
		s.want(0, "vestibule approve workload/web")
		apply.exits(0, web+" is live")

		apply = s.start(workload("web", "status"), "vestibule apply -f - --wait")
		apply.prints("Waiting for check status.example.com")
		cluster.Check(t, server.Kill())
		cluster.Check(t, server.Start(outer.Context()))
		s.want(0, approveWeb+digestOf(s))
		apply.exits(0, web+" is live")
	})
	s.run("revealed", testApplyRevealed)
	s.run("failed", testApplyFailed)
	s.run("earlier", testApplyOverEarlierOne)
	s.run("several", testApplySeveral)
	s.run("bad-input", testApplyBadInput)
	s.run("namespace", testApplyNamespace)
}

func version(image string) string { return strings.Replace(workload("web", ""), "web:1", image, 1) }

func testApplyRevealed(s shell) {
	apply := s.start(version("web:1"), applyAndWait)
	apply.prints("Waiting for 1/1 approval.example.com")
	s.want(0, approveWeb)
	apply.exits(0, "^"+web+" is live$")

	// An older object of the name is live from here on.
	s.start(strings.Replace(version("web:2"), "containers", "contaners", 1), applyAndWait).exits(1, "contaners: field not declared")
	s.start(version("web:2")+"\n  replicas: -1", applyAndWait).exits(2, "was refused.*replicas")
	s.start(version("web:2"), applyAndWait+" --field-manager=other").exits(2, "conflict")
	s.want(0, imageOfWeb, "^web:1$")
	s.start(version("web:2"), applyAndWait+" -o json").exits(0, `"phase": "Revealed"`)
	s.want(0, imageOfWeb, "^web:2$")

	s.want(0, `patch workload/web --type=merge -p {"metadata":{"finalizers":["example.com/hold"]}}`)
	s.want(0, "delete workload/web --wait=false")
	s.start(version("web:3"), applyAndWait).exits(2, "is being deleted")
}

func testApplyFailed(s shell) {
	apply := s.start(version("web:1"), applyAndWait)
	apply.prints("Waiting for")
	s.want(0, "vestibule reject workload/web --reason=no-ticket"+asApprover)
	apply.exits(2, "failed: .*no-ticket")
	s.eventually("", "vestibule pending workloads", "No pending objects")

	apply = s.start(version("web:1"), applyAndWait)
	apply.prints("Waiting for")
	s.want(0, "delete workload/web")
	s.start(version("web:2"), "vestibule apply -f -").exits(3, "still waits for approval.example.com; with --wait")
	s.want(0, approveWeb)
	apply.exits(2, "was deleted while it waited")
}

func testApplyOverEarlierOne(s shell) {
	s.start(version("web:1"), applyAndWait+" --timeout=10s").exits(3, "after 10s")
	s.start(version("web:2"), applyAndWait).exits(2, "an earlier one is pending")
	s.start(version("web:2"), "vestibule apply -f - --wait").exits(2, "an earlier one is pending") // An administrator could edit it.
	again := s.start(version("web:1"), applyAndWait)
	again.prints("Waiting for")
	s.want(0, approveWeb)
	again.exits(0, web+" is live")
	s.want(0, imageOfWeb, "^web:1$")

	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {kept: a, dropped: b}}"
	s.apply(settings)
	s.start(strings.Replace(settings, ", dropped: b", "", 1), "vestibule apply -f - --wait").exits(0)
	s.want(0, "get configmap/c -o=jsonpath={.data}", `^{"kept":"a"}$`)
}

func testApplySeveral(s shell) {
	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: b}}\n---"
	apply := s.start("\ufeff"+strings.ReplaceAll("# Both.\n---"+workload("web", "")+"\n---\n---"+workload("api", ""), "\n", "\r\n"), applyAndWait)
	apply.prints(web + ": Waiting for")
	apply.prints("/api: Waiting for")
	s.want(0, "vestibule approve workload/api")
	s.want(0, approveWeb)
	apply.exits(0, web+" is live", "/api is live")

	apply = s.start("---\n"+settings+workload("late", ""), "vestibule apply -f - --wait")
	apply.prints("Waiting for")
	s.want(0, `patch configmap/c -p {"data":{"a":"other"}}`)
	s.want(0, "vestibule approve workload/late")
	apply.exits(2, "configmap/c was applied, and another write has changed its fields")
}

func testApplyBadInput(s shell) {
	good := workload("web", "") + "\n---"
	s.start(good+workload("web", "scan"), applyAndWait).exits(1, "is given twice")
	s.start(good+strings.Replace(workload("x", ""), "name: x", "generateName: x-", 1), applyAndWait).exits(1, "has no metadata.name")
	s.start(good+strings.Replace(workload("x", ""), "Workload", "Wokload", 1), applyAndWait).exits(1, "Wokload")
	s.start("# nothing", applyAndWait).exits(1, "no objects found")
	s.want(0, "vestibule pending workloads", "No pending objects")
}

func testApplyNamespace(s shell) {
	s.namespace = ""
	s.apply(`
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: tenant}
initializers:
- name: tenant.example.com
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces]}]
  objectSelector: {matchLabels: {step: tenant}}`)
	apply := s.start(`
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {step: tenant}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: c, namespace: shop}`, "vestibule apply -f - --wait")
	apply.prints("namespace/shop: Waiting for")
	s.want(1, "get configmap/c --namespace=shop", "NotFound")
	s.want(0, "vestibule approve namespace/shop")
	apply.exits(0, "namespace/shop is live", "configmap/c is live")
}

// testApplyWithinTheHold has the verdict come while the server holds the create.
func testApplyWithinTheHold(s shell) {
	apply := s.start(version("web:1"), applyAndWait)
	s.eventually("", "vestibule pending workloads", web)
	s.want(0, "vestibule reject workload/web --reason=no-ticket"+asApprover)
	apply.exits(2, "failed: .*no-ticket")

	apply = s.start(version("web:2"), applyAndWait)
	s.eventually("", "vestibule describe workload/web", "image: web:2")
	s.want(0, approveWeb)
	apply.exits(0, web+" is live")
}
