//go:build e2e

package differential

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/vestibule/vestibule/test/internal/cluster"
)

// TestOurKubeAPIServerIsUpstreams compares the server of the module kubernetes, with no configuration, with upstream's of the same version.
func TestOurKubeAPIServerIsUpstreams(t *testing.T) {
	start := func(name string) *server {
		program, err := cluster.FindBuilt(t.Context(), name)
		cluster.Check(t, err)
		c, err := cluster.Start(t.Context(), cluster.Config{APIServer: program})
		cluster.Check(t, err)
		t.Cleanup(func() { cluster.Check(t, c.Stop()) })
		return connect(t, c.Admin())
	}
	p := pair{start(cluster.UpstreamAPIServer), start(cluster.GatedAPIServer)}

	type served struct {
		Groups    []*metav1.APIGroup
		Resources map[string][]metav1.APIResource
	}
	discover := func(s *server) (all served) {
		groups, lists, err := discovery.NewDiscoveryClientForConfigOrDie(s.config).ServerGroupsAndResources()
		cluster.Check(t, err)
		all.Groups, all.Resources = groups, map[string][]metav1.APIResource{}
		for _, list := range lists {
			all.Resources[list.GroupVersion] = list.APIResources
		}
		return all
	}
	if diff := cmp.Diff(discover(p.kube), discover(p.ours)); diff != "" {
		t.Errorf("discovery (-upstream +ours):\n%s", diff)
	}

	p.setUp(t)
	for _, e := range readEntries(t) {
		if _, served := p.kube.resources[e.Resource]; !served { // It is a custom resource of a standalone server's.
			continue
		}
		e.Differs = nil // Those are a standalone server's differences.
		for _, c := range slices.Concat(e.Create, e.Update, e.Status) {
			delete(c, "differs")
		}
		t.Run(e.Resource, func(t *testing.T) { p.test(t, e) })
	}
}
