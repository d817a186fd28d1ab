//go:build e2e

package plugins

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const outageFixtures = `---
{apiVersion: v1, kind: Node, metadata: {name: self}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: self, namespace: kube-node-lease}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, finalizers: [example.com/f], ownerReferences: [{apiVersion: v1, kind: Node, name: self, uid: "1"}]},
  spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: c}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: kube-system}, spec: {containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: kube-system}}`

// While the webhooks are down, a request that is sent to one fails, and any other goes on.
func TestWhatTheWebhooksAreSent(t *testing.T) {
	s := startSide(t, cluster.Config{Args: []string{"--disable-admission-plugins=NamespaceLifecycle"}})
	s.prints(t, "kube-node-lease", "", "get", "namespaces")
	s.apply(t, outageFixtures)
	program, err := cluster.Build(t.Context(), "cmd/admission-webhook")
	testkit.Must(t, err)
	port, err := cluster.FreePort()
	testkit.Must(t, err)
	manifests := func(plugins string) (string, error) {
		out, err := exec.CommandContext(t.Context(), program, "manifests", fmt.Sprintf("--url=https://127.0.0.1:%d", port),
			"--admission-control-config-file=testdata/host.yaml", "--plugins="+plugins).CombinedOutput()
		return string(out), err
	}
	if out, err := manifests("NodeRestriction"); err == nil || !strings.Contains(out, "--enable-admission-plugins") {
		t.Errorf("NodeRestriction: got %v and %.100s, want a refusal that names the cluster's own plugin", err, out)
	}

	const (
		node, controller = "system:node:self", "system:serviceaccount:kube-system:"
		core, system     = " api/v1/namespaces/default/", " api/v1/namespaces/kube-system/"
		leases           = " apis/coordination.k8s.io/v1/namespaces/"
		deployment       = " apis/apps/v1/namespaces/default/deployments/d"
		owners           = `ownerReferences: [{apiVersion: v1, kind: Node, name: self, uid: "2", blockOwnerDeletion: true}]`
		pod              = `{metadata: {name: new, ` + owners + `}, spec: {containers: [{name: c, image: i}]}}`
	)
	upkeep := []request{
		{node, "PATCH" + leases + "kube-node-lease/leases/self", `spec: {holderIdentity: self}`},
		{node, "PATCH" + leases + "kube-node-lease/leases/self", `metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: self, uid: "1"}]}`},
		{node, "PATCH api/v1/nodes/self/status", `status: {phase: Running}`},
		{node, "PATCH" + core + "pods/p/status", `status: {message: up}`},
		{node, "POST" + core + "events", `{metadata: {name: e}, involvedObject: {namespace: default}}`},
		{node, "DELETE" + core + "pods/p", `dryRun: [All]`},
		{"system:serviceaccount:default:operator", "PATCH" + leases + "default/leases/leader", `spec: {holderIdentity: me}`},
		{"system:apiserver", "POST" + core + "endpoints", `metadata: {name: e}`},
		{"system:kube-scheduler", "POST" + core + "pods/p/binding", `{metadata: {name: p}, target: {name: self}}`},
		{"system:kube-controller-manager", "POST" + core + "serviceaccounts", `metadata: {name: a}`},
		{controller + "replicaset-controller", "POST" + system + "pods", pod},
		{controller + "endpointslice-controller", "POST apis/discovery.k8s.io/v1/namespaces/default/endpointslices", `{metadata: {name: e, ` + owners + `}, addressType: IPv4}`},
		{controller + "job-controller", "PATCH" + core + "pods/p", `metadata: {finalizers: null}`},
		{controller + "generic-garbage-collector", "PATCH" + core + "pods/p", `metadata: {ownerReferences: null}`},
		{controller + "persistent-volume-binder", "PATCH" + core + "persistentvolumeclaims/c", `spec: {volumeName: v}`},
		{controller + "deployment-controller", "PATCH" + deployment, `metadata: {annotations: {a: b}}`},
		{controller + "namespace-controller", "DELETE" + core + "pods/p", `dryRun: [All]`},
	}
	for plugins, sent := range map[string][]request{
		"NamespaceExists":        {{"ann", "POST" + core + "configmaps", `metadata: {name: c}`}},
		"NamespaceAutoProvision": {{"ann", "POST" + core + "configmaps", `metadata: {name: c}`}, {"ann", "POST api/v1/namespaces/missing/configmaps", `metadata: {name: c}`}},
		"OwnerReferencesPermissionEnforcement": {
			{"ann", "POST" + core + "pods", pod},
			{"ann", "PATCH" + system + "configmaps/c", `metadata: {` + owners + `}`},
			{controller + "add-on", "PATCH" + system + "configmaps/c", `metadata: {` + owners + `}`},
			{node, "PATCH api/v1/nodes/self", `metadata: {` + owners + `}`},
		},
		"DenyEscalatingExec": {{"ann", "POST" + core + "pods/p/exec", `{}`}, {"ann", "POST" + system + "pods/p/exec", `{}`}},
		"LimitRanger": {
			{controller + "replicaset-controller", "POST" + core + "pods", pod},
			{"ann", "PATCH" + core + "pods/p/resize", `spec: {containers: [{name: c, image: i, resources: {limits: {cpu: 1}}}]}`},
			{"ann", "PATCH" + core + "persistentvolumeclaims/c", `spec: {resources: {requests: {storage: 2Gi}}}`},
			{"ann", "PATCH" + deployment, `spec: {replicas: 2}`},
		},
		"AlwaysPullImages,SecurityContextDeny,LimitPodHardAntiAffinityTopology,PodPreset,DefaultTolerationSeconds,PodTolerationRestriction,DefaultStorageClass,PersistentVolumeLabel,ResourceQuota": {
			{"ann", "PATCH" + deployment + "/scale", `spec: {replicas: 2}`},
			{"ann", "PATCH" + core + "pods/p", `spec: {containers: [{name: c, image: other}]}`},
		},
	} {
		out, err := manifests(plugins)
		testkit.Must(t, err)
		s.apply(t, out)
		ours := func(err error) bool {
			for plugin := range strings.SplitSeq(strings.ToLower(plugins), ",") {
				if strings.Contains(fmt.Sprint(err), `failed calling webhook "`+plugin+".") {
					return true
				}
			}
			return false
		}
		testkit.Eventually(t, func() error {
			if err := sent[0].send(t, s); !ours(err) {
				return fmt.Errorf("%s is not in force: %w", plugins, err)
			}
			return nil
		})
		for _, r := range sent {
			if err := r.send(t, s); !ours(err) {
				t.Errorf("%s was not sent %v: %v", plugins, r, err)
			}
		}
		for _, r := range upkeep {
			if err := r.send(t, s); err != nil {
				t.Errorf("%s stops %v: %.200v", plugins, r, err)
			}
		}
		_, err = s.kubectl.Run(t.Context(), "delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "vestibule-plugins")
		testkit.Must(t, err)
		testkit.Eventually(t, func() error {
			if err := sent[0].send(t, s); ours(err) {
				return err
			}
			return nil
		})
	}
}

// request is a dry run of "VERB PATH" that authorization allows. A patch is a merge patch.
type request struct{ user, line, body string }

func (r request) send(t *testing.T, s *side) error {
	body, err := yaml.YAMLToJSON([]byte(r.body))
	testkit.Must(t, err)
	verb, path, _ := strings.Cut(r.line, " ")
	contentType := "application/json"
	if verb == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	config := s.Admin()
	config.WarningHandler = rest.NoWarnings{}
	config.Impersonate = rest.ImpersonationConfig{UserName: r.user, Groups: []string{"system:masters"}}
	if strings.HasPrefix(r.user, "system:node:") {
		config.Impersonate.Groups = append(config.Impersonate.Groups, "system:nodes")
	}
	call := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient().Verb(verb).AbsPath(path)
	if !strings.HasSuffix(path, "/exec") { // The pods have no node, so an exec leads nowhere.
		call.Param("dryRun", "All")
	}
	return call.SetHeader("Content-Type", contentType).Body(body).Do(t.Context()).Error()
}
