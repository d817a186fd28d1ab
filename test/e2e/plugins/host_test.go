//go:build e2e

package plugins

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

// prints waits until kubectl's output, or its error, contains want.
func (s *side) prints(t *testing.T, want, input string, args ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		out, err := s.kubectl.RunWithInput(t.Context(), input, args...)
		if got := fmt.Sprint(out, err); !strings.Contains(got, want) {
			return fmt.Errorf("got %s, want %q", got, want)
		}
		return nil
	})
}

// These plugins do what Kubernetes 1.34 has no counterpart for.
func TestQuotaAndVolumesOnAHost(t *testing.T) {
	s := startSide(t, cluster.Config{Controllers: []string{"resourcequota"}, ControllerArgs: []string{"--resource-quota-sync-period=1s"}})
	s.apply(t, `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: runs.example.com}, spec: {
		group: example.com, scope: Namespaced, names: {plural: runs, kind: Run},
		versions: [{name: v1, served: true, storage: true, subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}},
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	s.serve(t, "--plugins=ResourceQuota,PersistentVolumeLabel,AlwaysPullImages", "--admission-control-config-file=testdata/host.yaml")

	t.Run("PersistentVolumeLabel", func(t *testing.T) {
		const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
			csi: {driver: disk.example.com, volumeHandle: h, volumeAttributes: {%s}}}}`
		create := []string{"create", "--dry-run=server", "-f", "-", "-o", "jsonpath={.metadata.labels} {..matchExpressions[0].values}"}
		s.prints(t, `{"topology.kubernetes.io/zone":"a"} ["a"]`, "---\n"+fmt.Sprintf(volume, "zone: a"), create...)
		s.prints(t, "volumeAttributes[zone] is required", "---\n"+fmt.Sprintf(volume, ""), create...)
	})

	t.Run("a built-in type", func(t *testing.T) {
		create := func(name string, more ...string) []string {
			return append([]string{"create", "deployment", name, "--namespace=built-in", "--image=app:1", "--replicas=2"}, more...)
		}
		s.apply(t, `---
{apiVersion: v1, kind: Namespace, metadata: {name: built-in}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: built-in}, spec: {hard: {count/deployments.apps: 1, deployments.apps/pods: 3,
  deployments.apps/requests.example.com_gpu: 1, deployments.apps/requests.hugepages-2Mi: 2Mi, deployments.apps/storageclass.gold.requests.storage: 1Gi}}}`)
		s.prints(t, "Always", "", create("probe", "--dry-run=server", "-o", "jsonpath={..imagePullPolicy}")...)
		s.prints(t, "requested: deployments.apps/pods=4", "", create("probe", "--dry-run=server", "--replicas=4")...)

		s.prints(t, "requested: deployments.apps/requests.example.com_gpu=2", `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: probe, namespace: built-in}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i, resources: {limits: {example.com/gpu: 2}}}]}}}}`, "create", "--dry-run=server", "-f", "-")

		// The cluster counts the object. If the webhook did too, the first would not fit.
		_, err := s.kubectl.Run(t.Context(), create("first")...)
		testkit.Must(t, err)
		s.prints(t, "exceeded quota", "", "scale", "deployment/first", "--namespace=built-in", "--replicas=4")
		s.prints(t, "requested: count/deployments.apps=1", "", create("second", "--dry-run=server", "--replicas=1")...)
	})

	t.Run("a count within a scope", func(t *testing.T) {
		s.apply(t, `---
{apiVersion: v1, kind: Namespace, metadata: {name: scoped}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: team, namespace: scoped}, spec: {hard: {count/deployments.apps: 1}, scopes: [NotTerminating]}}`)
		s.prints(t, "cannot limit count/deployments.apps within a scope", "", "create", "deployment", "d", "--namespace=scoped", "--image=app:1", "--dry-run=server")
	})

	t.Run("ResourceQuota", func(t *testing.T) {
		run := func(cpu string) string {
			return "---\n{apiVersion: example.com/v1, kind: Run, metadata: {name: r}, spec: {replicas: 1, containers: [{resources: {requests: {cpu: " + cpu + "}}}]}}"
		}
		uses := func(want string) {
			t.Helper()
			s.prints(t, want, "", "get", "quota", "team", "-o", "jsonpath={.status.used}")
		}
		s.apply(t, `---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {runs.example.com/requests.millicpu: 1000, requests.cpu: 100m, secrets: 9}}}`)
		s.prints(t, "exceeded quota: team, requested: runs.example.com/requests.millicpu=2k", run("2"), "create", "--dry-run=server", "-f", "-")
		s.apply(t, run("400m"))
		s.prints(t, "exceeded quota", "", "scale", "runs/r", "--replicas=3")
		s.prints(t, "scaled", "", "scale", "runs/r", "--replicas=2")

		// Only the host's controller releases a secret, so its recount has left our charge alone.
		s.apply(t, `---
{apiVersion: v1, kind: Secret, metadata: {name: s}}`)
		s.prints(t, "deleted", "", "delete", "secret", "s")
		uses(`{"requests.cpu":"0","runs.example.com/requests.millicpu":"800","secrets":"0"}`)
		s.prints(t, "deleted", "", "delete", "runs/r")
		uses(`"runs.example.com/requests.millicpu":"0"`)
	})
}
