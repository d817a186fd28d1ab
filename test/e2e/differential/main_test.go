//go:build e2e

// Package differential sends the same requests to a standalone server and to kube-apiserver, and compares the replies.
//
// To add a resource, add an entry to a file in testdata. The type [entry] describes it.
package differential

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// namespace holds every namespaced object that is sent.
const namespace = "compared"

// server is one of the two that get the same requests.
type server struct {
	config *rest.Config
	client *http.Client
	// resources is what discovery lists, by a name such as "roles.rbac.authorization.k8s.io" or "namespaces/status".
	resources map[string]metav1.APIResource
}

type pair struct{ kube, ours *server }

func TestAgainstKubernetes(t *testing.T) {
	entries := readEntries(t)
	p := pair{startKubernetes(t), startStandalone(t)}
	p.copyDefinitions(t)
	p.setUp(t)

	covered := map[string]bool{workloads: true}
	t.Run(workloads, p.testWorkloads)
	t.Run("serviceaccounts/token", p.testTokens)
	for _, e := range entries {
		covered[e.Resource] = covered[e.Resource] || len(e.Create) > 0
		t.Run(e.Resource, func(t *testing.T) { p.test(t, e) })
	}
	for name := range p.ours.resources {
		if !strings.Contains(name, "/") && !covered[name] {
			t.Errorf("%s is served and has no cases: add an entry to testdata", name)
		}
	}
}

func startKubernetes(t *testing.T) *server {
	c, err := cluster.Start(t.Context(), cluster.Config{Args: []string{
		// These are on by default in the release that our libraries belong to.
		"--feature-gates=MutatingAdmissionPolicy=true,ImageVolume=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	}})
	cluster.Check(t, err)
	t.Cleanup(func() { cluster.Check(t, c.Stop()) })
	return connect(t, c.Admin())
}

func startStandalone(t *testing.T) *server {
	process, kubeconfig, err := cluster.Standalone(t.Context(), filepath.Join(t.TempDir(), "data"), "--enable-admission-plugins=ResourceQuota")
	cluster.Check(t, err)
	cluster.Check(t, process.Start(t.Context()))
	t.Cleanup(func() { cluster.Check(t, process.Stop()) })
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	cluster.Check(t, err)
	return connect(t, config)
}

func connect(t *testing.T, config *rest.Config) *server {
	client, err := rest.HTTPClientFor(config)
	cluster.Check(t, err)
	s := &server{config: config, client: client}
	s.discover(t)
	return s
}

// discover reads the resources, each in the most preferred version that has it.
func (s *server) discover(t *testing.T) {
	client := discovery.NewDiscoveryClientForConfigOrDie(rest.CopyConfig(s.config))
	_, lists, err := client.ServerGroupsAndResources()
	cluster.Check(t, err)
	s.resources = map[string]metav1.APIResource{}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		cluster.Check(t, err)
		for _, r := range list.APIResources {
			r.Group, r.Version = version.Group, version.Version
			plural, part, isPart := strings.Cut(r.Name, "/")
			name := version.WithResource(plural).GroupResource().String()
			if isPart {
				name += "/" + part
			}
			if _, found := s.resources[name]; !found {
				s.resources[name] = r
			}
		}
	}
}

// copyDefinitions gives kube-apiserver the CRDs that a standalone server makes for itself.
func (p pair) copyDefinitions(t *testing.T) {
	const definitions = "customresourcedefinitions.apiextensions.k8s.io"
	for _, item := range p.ours.send(t, request{method: http.MethodGet, resource: definitions}).Body["items"].([]any) {
		name := item.(object)["metadata"].(object)["name"].(string)
		p.kube.mustCreate(t, definitions, object{"metadata": object{"name": name}, "spec": item.(object)["spec"]})
		testkit.Until(t, name+" is served", func() bool {
			p.kube.discover(t)
			_, served := p.kube.resources[name]
			return served
		})
	}
}

// setUp makes the namespace, and gives each user in users.yaml its rules.
func (p pair) setUp(t *testing.T) {
	users := read[map[string][]any](t, "testdata/setup/users.yaml")
	for _, s := range []*server{p.kube, p.ours} {
		s.mustCreate(t, "namespaces", object{"metadata": object{"name": namespace}})
		for user, rules := range users {
			metadata := object{"name": user}
			rules = append(rules, object{"verbs": []any{"get"}, "apiGroups": []any{""}, "resources": []any{"namespaces"}})
			s.mustCreate(t, "clusterroles.rbac.authorization.k8s.io", object{"metadata": metadata, "rules": rules})
			s.mustCreate(t, "clusterrolebindings.rbac.authorization.k8s.io", object{
				"metadata": metadata, "roleRef": object{"kind": "ClusterRole", "name": user}, "subjects": []any{object{"kind": "User", "name": user}},
			})
			testkit.Until(t, user+" has its rules", func() bool {
				return s.send(t, request{method: http.MethodGet, resource: "namespaces", name: namespace, user: user}).Code == http.StatusOK
			})
		}
	}
}
