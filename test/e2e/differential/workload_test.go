//go:build e2e

package differential

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const workloads = "workloads.sample.vestibule.dev"

// testWorkloads compares the pod template of a Workload, which Kubernetes lacks, with that of a Deployment.
func (p pair) testWorkloads(t *testing.T) {
	labels := object{"app": "a"}
	for i, fields := range read[[]object](t, "testdata/setup/podspecs.yaml") {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			pod := overlay(object{"containers": []any{object{"name": "a", "image": "a"}}}, fields)
			create := func(s *server, resource string, spec object) reply {
				spec["template"] = object{"metadata": object{"labels": labels}, "spec": pod}
				got := s.send(t, request{method: http.MethodPost, resource: resource, body: named("a", object{"spec": spec}), dryRun: true})
				t.Log(resource, got.Code, got.Body["message"])
				template, _, _ := unstructured.NestedMap(got.Body, "spec", "template")
				return reply{Code: got.Code, Body: template}
			}
			want := create(p.kube, "deployments.apps", object{"selector": object{"matchLabels": labels}})
			if diff := cmp.Diff(want, create(p.ours, workloads, object{})); diff != "" {
				t.Errorf("(-Deployment +Workload):\n%s", diff)
			}
		})
	}
}
