//go:build e2e

package plugins

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/plugin/noderestriction"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// RBAC lets both users do all that they try, so that only a plugin refuses.
const permissionFixtures = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: writer}, rules: [
  {apiGroups: [""], resources: [nodes, nodes/status, pods, pods/status, pods/eviction], verbs: ["*"]},
  {apiGroups: [""], resources: [configmaps], verbs: [create, patch]},
  {apiGroups: [""], resources: [configmaps], resourceNames: [deletable], verbs: [delete]},
  {apiGroups: [apps], resources: [deployments/finalizers], resourceNames: [mine], verbs: [update]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: writer},
  roleRef: {kind: ClusterRole, name: writer}, subjects: [{kind: Group, name: "system:nodes"}, {kind: User, name: ann}]}
---
{apiVersion: v1, kind: Node, metadata: {name: self, labels: {node-role.kubernetes.io/worker: ""}}, spec: {taints: [{key: a, effect: NoSchedule}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: other}}
---
{apiVersion: v1, kind: Pod, metadata: {name: mine}, spec: {nodeName: self, containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: theirs}, spec: {nodeName: other, containers: [{name: c, image: i}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: deletable}}`

// attempt is a dry run of "VERB PATH" under /api/v1, where a patch is a merge patch.
type attempt struct {
	user, request, body string
	allowed             bool
}

func (a attempt) check(t *testing.T, s *side) error {
	body, err := yaml.YAMLToJSON([]byte(a.body))
	testkit.Must(t, err)
	verb, path, _ := strings.Cut(a.request, " ")
	contentType := "application/json"
	if verb == http.MethodPatch {
		contentType = string(types.MergePatchType)
	}
	var groups []string
	if strings.HasPrefix(a.user, "system:node:") {
		groups = append(groups, "system:nodes")
	}
	var code int
	err = kubernetes.NewForConfigOrDie(s.User(a.user, groups...)).CoreV1().RESTClient().Verb(verb).AbsPath("/api/v1", path).
		Param("dryRun", "All").SetHeader("Content-Type", contentType).Body(body).Do(t.Context()).StatusCode(&code).Error()
	if a.allowed && err == nil || !a.allowed && code == http.StatusForbidden {
		return nil
	}
	return fmt.Errorf("%s %s: status %d, %w; want it allowed: %v", a.request, a.body, code, err, a.allowed)
}

// nodeAttempts needs the UID of the Node "self".
func nodeAttempts(uid string) []attempt {
	const self, pods = "system:node:self", "namespaces/default/pods"
	mirror := func(metadata, spec string) string {
		return `{metadata: {name: p, annotations: {kubernetes.io/config.mirror: x}, ` + metadata + `}, spec: {containers: [{name: c, image: i}], ` + spec + `}}`
	}
	owner := `ownerReferences: [{apiVersion: v1, kind: Node, name: self, controller: true, uid: "` + uid + `"}]`
	eviction := func(name string) string {
		return `{apiVersion: policy/v1, kind: Eviction, metadata: {name: ` + name + `}}`
	}
	attempts := []attempt{
		{self, "POST nodes", `metadata: {name: third}`, false},
		{"system:node:third", "POST nodes", `{metadata: {name: third}, spec: {taints: [{key: a, effect: NoSchedule}]}}`, true},
		{"system:node:third", "POST nodes", `metadata: {name: third, labels: {node-restriction.kubernetes.io/a: b}}`, false},
		{self, "PATCH nodes/other/status", `status: {phase: Running}`, false},
		{self, "PATCH nodes/self/status", `status: {phase: Running}`, true},
		{self, "PATCH nodes/self", `spec: {taints: null}`, false},
		{self, "PATCH nodes/self", `metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: other, uid: "1"}]}`, false},
		{self, "PATCH nodes/self/status", `metadata: {labels: {node-role.kubernetes.io/worker: null}}`, false},
		{self, "DELETE nodes/self", `dryRun: [All]`, true},
		{self, "DELETE nodes/other", `dryRun: [All]`, false},
		{"ann", "DELETE nodes/other", `dryRun: [All]`, true},

		{self, "POST " + pods, mirror(owner, "nodeName: self"), true},
		{self, "POST " + pods, mirror("", "nodeName: self"), false},
		{self, "POST " + pods, mirror(owner, "nodeName: other"), false},
		{self, "POST " + pods, `{metadata: {name: p, ` + owner + `}, spec: {nodeName: self, containers: [{name: c, image: i}]}}`, false},
		{self, "POST " + pods, mirror(`ownerReferences: [{apiVersion: v1, kind: Node, name: self, uid: "1", controller: true}]`, "nodeName: self"), false},
		{self, "PATCH " + pods + "/mine", `metadata: {annotations: {a: b}}`, false},
		{self, "PATCH " + pods + "/mine/status", `status: {message: up}`, true},
		{self, "PATCH " + pods + "/mine/status", `metadata: {labels: {a: b}}`, false},
		{self, "PATCH " + pods + "/theirs/status", `status: {message: up}`, false},
		{self, "DELETE " + pods + "/mine", `dryRun: [All]`, true},
		{self, "DELETE " + pods + "/theirs", `dryRun: [All]`, false},
		{self, "POST " + pods + "/mine/eviction", eviction("mine"), true},
		{self, "POST " + pods + "/theirs/eviction", eviction("theirs"), false},
	}
	for label, allowed := range map[string]bool{
		"app": true, "example.com/a": true, "notkubernetes.io/a": true, "kubernetes.io/hostname": true, "node.kubernetes.io/a": true,
		"a.kubelet.kubernetes.io/a": true, "kubernetes.io/a": false, "a.k8s.io/a": false, "node-role.kubernetes.io/master": false,
	} {
		attempts = append(attempts, attempt{self, "PATCH nodes/self", `metadata: {labels: {` + label + `: v}}`, allowed})
	}
	for volume, allowed := range map[string]bool{
		`emptyDir: {}`: true, `hostPath: {path: /a}`: true, `projected: {sources: [{downwardAPI: {}}]}`: true,
		`secret: {secretName: s}`: false, `configMap: {name: c}`: false, `persistentVolumeClaim: {claimName: c}`: false,
		`projected: {sources: [{configMap: {name: c}}]}`: false, `csi: {driver: d.example.com}`: false,
	} {
		attempts = append(attempts, attempt{self, "POST " + pods, mirror(owner, `nodeName: self, volumes: [{name: v, `+volume+`}]`), allowed})
	}
	return attempts
}

func ownerAttempts() []attempt {
	const configMaps = "namespaces/default/configmaps"
	owned := func(name, kind, owner string, blocks bool) string {
		return fmt.Sprintf(`metadata: {name: %s, ownerReferences: [{apiVersion: apps/v1, kind: %s, name: %s, uid: "1", blockOwnerDeletion: %v}]}`, name, kind, owner, blocks)
	}
	return []attempt{
		{"ann", "POST " + configMaps, owned("new", "Deployment", "theirs", false), true},
		{"ann", "POST " + configMaps, owned("new", "Deployment", "theirs", true), false},
		{"ann", "POST " + configMaps, owned("new", "Deployment", "mine", true), true},
		{"ann", "POST " + configMaps, owned("new", "Unheard", "mine", false), true},
		{"ann", "POST " + configMaps, owned("new", "Unheard", "mine", true), false},
		{"admin", "POST " + configMaps, owned("new", "Unheard", "mine", true), true},
		{"ann", "PATCH " + configMaps + "/kept", `data: {a: b}`, true},
		{"ann", "PATCH " + configMaps + "/kept", owned("kept", "Deployment", "mine", false), false},
		{"ann", "PATCH " + configMaps + "/deletable", owned("deletable", "Deployment", "mine", true), true},
		{"ann", "PATCH " + configMaps + "/deletable", owned("deletable", "Deployment", "theirs", true), false},
		{"ann", "PATCH namespaces/default/pods/mine/status", owned("mine", "Deployment", "theirs", true), true},
	}
}

// serveNodeRestriction shows the plugin a real cluster's requests. The program refuses to serve it.
func (s *side) serveNodeRestriction(t *testing.T) {
	registry := admission.NewPlugins()
	noderestriction.Register(registry)
	plugin, err := registry.InitPlugin(noderestriction.PluginName, nil, initializer.New(s.client, nil, nil, nil, nil, nil, nil, nil))
	testkit.Must(t, err)
	handler := &admit.Handler{}
	testkit.Must(t, handler.AddPlugin("nodes.example.com", plugin, admit.Resource{Version: "v1", Names: []string{"nodes", "nodes/*", "pods", "pods/*"}}))
	pair, err := s.CA.Serving("nodes")
	testkit.Must(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair.TLS}}
	server.StartTLS()
	t.Cleanup(server.Close)
	_, validating := handler.Configurations("nodes", registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: s.CA.PEM})
	_, err = s.client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), validating, metav1.CreateOptions{})
	testkit.Must(t, err)
}

func TestNodesAndOwnersAgainstKubernetes(t *testing.T) {
	const plugins = "NodeRestriction,OwnerReferencesPermissionEnforcement"
	for _, name := range []string{"built in", "webhook"} {
		t.Run(name, func(t *testing.T) {
			var config cluster.Config
			if name == "built in" {
				config.Args = []string{"--enable-admission-plugins=" + plugins}
			}
			s := startSide(t, config)
			s.apply(t, permissionFixtures)
			if name == "webhook" {
				s.serve(t, "--plugins=OwnerReferencesPermissionEnforcement")
				s.serveNodeRestriction(t)
			}
			uid, err := s.kubectl.Run(t.Context(), "get", "node/self", "-o", "jsonpath={.metadata.uid}")
			testkit.Must(t, err)
			// One passes once RBAC is in force, and then the other is refused once the plugins are.
			attempts := append(nodeAttempts(uid), ownerAttempts()...)
			for _, a := range []attempt{attempts[1], attempts[0]} {
				testkit.Eventually(t, func() error { return a.check(t, s) })
			}
			for _, a := range attempts {
				if err := a.check(t, s); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
