package noderestriction

import (
	"cmp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

// A write is made by node "self" unless it names another user.
type write struct {
	name string
	// request is "OPERATION RESOURCE[/SUBRESOURCE] [NAME]".
	request, old, object string
	user                 *user.DefaultInfo
	want                 int32
	mentions             string
}

// check sends the write as a server does, with typed objects, and as a webhook does.
func (w write) check(t *testing.T) {
	host := plugintest.Fixture{Client: fake.NewClientset(
		plugintest.Decode[corev1.Node](t, `metadata: {name: self, uid: u1}`),
		plugintest.Decode[corev1.Pod](t, `{metadata: {name: mine}, spec: {nodeName: self}}`),
		plugintest.Decode[corev1.Pod](t, `{metadata: {name: theirs}, spec: {nodeName: other}}`),
	)}
	words := append(strings.Fields(w.request), "")
	resource, subresource, _ := strings.Cut(words[1], "/")
	for _, typed := range []bool{true, false} {
		parse := func(text string) runtime.Object {
			switch {
			case text == "":
				return nil
			case !typed:
				return &unstructured.Unstructured{Object: *plugintest.Decode[map[string]any](t, text)}
			case resource == "nodes":
				return plugintest.Decode[corev1.Node](t, text)
			}
			return plugintest.Decode[corev1.Pod](t, text)
		}
		a := admission.NewAttributesRecord(parse(w.object), parse(w.old), schema.GroupVersionKind{}, "", words[2],
			corev1.SchemeGroupVersion.WithResource(resource), subresource, admission.Operation(words[0]), nil, false,
			cmp.Or(w.user, &user.DefaultInfo{Name: "system:node:self", Groups: []string{user.NodesGroup}}))
		plugintest.WantStatus(t, host.Validate(t, Register, a), w.want, w.mentions)
	}
}

func TestNodes(t *testing.T) {
	const tainted = `spec: {taints: [{key: a, effect: NoSchedule}]}`
	label := func(key string) string { return `metadata: {labels: {` + key + `: v}}` }
	for _, w := range []write{
		{name: "register with taints", request: "CREATE nodes self", object: tainted},
		{name: "register another", request: "CREATE nodes other", object: `{}`, want: 403, mentions: `may not write node "other"`},
		{name: "another's status", request: "UPDATE nodes/status other", old: `{}`, object: `{}`, want: 403},
		{name: "delete itself", request: "DELETE nodes self"},
		{name: "delete another with the collection", request: "DELETE nodes", old: `metadata: {name: other}`, want: 403},
		{name: "drop a taint", request: "UPDATE nodes self", old: tainted, object: `{}`, want: 403, mentions: "spec.taints"},
		{name: "take an owner", request: "UPDATE nodes self", old: `{}`, object: `metadata: {ownerReferences: [{name: x}]}`, want: 403, mentions: "metadata.ownerReferences"},
		{name: "a configuration source", request: "CREATE nodes self", object: `spec: {configSource: {}}`, want: 403, mentions: "spec.configSource"},
		{name: "a kubelet's label", request: "CREATE nodes self", object: label("topology.kubernetes.io/zone")},
		{name: "a look-alike domain", request: "CREATE nodes self", object: label("notkubernetes.io/a")},
		{name: "a role", request: "CREATE nodes self", object: label("node-role.kubernetes.io/master"), want: 403, mentions: "metadata.labels[node-role.kubernetes.io/master]"},
		{name: "remove a reserved label", request: "UPDATE nodes/status self", old: label("k8s.io/a"), object: `{}`, want: 403},
		{name: "keep a reserved label", request: "UPDATE nodes self", old: label("k8s.io/a"), object: label("k8s.io/a")},
		{name: "a name without the group", request: "DELETE nodes other", user: &user.DefaultInfo{Name: "system:node:self"}},
		{name: "the group without a name", request: "DELETE nodes other", user: &user.DefaultInfo{Name: "ann", Groups: []string{user.NodesGroup}}},
		{name: "an empty name", request: "DELETE nodes other", user: &user.DefaultInfo{Name: "system:node:", Groups: []string{user.NodesGroup}}, want: 403, mentions: "names no node"},
		{name: "another resource", request: "DELETE secrets other"},
	} {
		t.Run(w.name, w.check)
	}
}

func TestPods(t *testing.T) {
	const mine, theirs = `spec: {nodeName: self}`, `spec: {nodeName: other}`
	mirror := func(metadata, spec string) string {
		return `{metadata: {annotations: {kubernetes.io/config.mirror: x}, ` + metadata + `}, spec: {nodeName: self, ` + spec + `}}`
	}
	owner := func(uid string) string {
		return `ownerReferences: [{apiVersion: v1, kind: Node, name: self, controller: true, uid: ` + uid + `}]`
	}
	writes := []write{
		{name: "a mirror pod", request: "CREATE pods p", object: mirror(owner("u1"), `volumes: [{emptyDir: {}}, {projected: {sources: [{downwardAPI: {}}]}}]`)},
		{name: "owned by an earlier node", request: "CREATE pods p", object: mirror(owner("u0"), ""), want: 403, mentions: "metadata.ownerReferences[0]"},
		{name: "without an owner", request: "CREATE pods p", object: mirror("", ""), want: 403, mentions: "metadata.ownerReferences: is required"},
		{name: "an ordinary pod", request: "CREATE pods p", object: mine, want: 403, mentions: "only mirror pods"},
		{name: "bound elsewhere", request: "CREATE pods p", object: theirs, want: 403, mentions: "spec.nodeName"},
		{name: "own status", request: "UPDATE pods/status p", old: mine, object: mine},
		{name: "another's status", request: "UPDATE pods/status p", old: theirs, object: mine, want: 403},
		{name: "labels through the status", request: "UPDATE pods/status p", old: mine, object: mine + "\nmetadata: {labels: {a: b}}", want: 403, mentions: "metadata.labels[a]"},
		{name: "claims through the status", request: "UPDATE pods/status p", old: mine, object: mine + "\nstatus: {resourceClaimStatuses: [{name: a}]}", want: 403},
		{name: "the spec", request: "UPDATE pods p", old: mine, object: mine, want: 403},
		{name: "a binding", request: "CREATE pods/binding p", want: 403},
		{name: "delete its own", request: "DELETE pods p", old: mine},
		{name: "delete another's", request: "DELETE pods theirs", want: 403},
		{name: "evict its own", request: "CREATE pods/eviction mine"},
		{name: "evict another's", request: "CREATE pods/eviction theirs", want: 403},
		{name: "evict a missing one", request: "CREATE pods/eviction gone", want: 404},
	}
	for spec, path := range map[string]string{
		`serviceAccountName: a`:                                      "spec.serviceAccountName",
		`imagePullSecrets: [{name: a}]`:                              "spec.imagePullSecrets",
		`initContainers: [{envFrom: [{configMapRef: {}}]}]`:          "spec.initContainers[0].envFrom[0]",
		`containers: [{env: [{}, {valueFrom: {secretKeyRef: {}}}]}]`: "spec.containers[0].env[1]",
		`volumes: [{persistentVolumeClaim: {}}]`:                     "spec.volumes[0]",
		`volumes: [{rbd: {secretRef: {}}}]`:                          "spec.volumes[0]",
		`volumes: [{projected: {sources: [{secret: {}}]}}]`:          "spec.volumes[0]",
	} {
		writes = append(writes, write{name: spec, request: "CREATE pods p", object: mirror(owner("u1"), spec), want: 403, mentions: path})
	}
	for _, w := range writes {
		t.Run(w.name, w.check)
	}
}
