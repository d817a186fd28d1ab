package standalone_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestWhatTheServerStoresTakesEffectWithoutFlags(t *testing.T) {
	c := newClient(vestibuletest.Start(t, vestibuletest.Config{APIs: []standalone.API{sample.API()}, Admission: sample.ConfigureAdmission}).Admin())
	admitted := func(t *testing.T, obj *unstructured.Unstructured, holds func(samplev1.WorkloadSpec) bool) {
		t.Helper()
		testkit.Eventually(t, func() error {
			created, err := c.create(t, obj, "All")
			testkit.Must(t, err)
			var w samplev1.Workload
			testkit.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(created.Object, &w))
			if !holds(w.Spec) {
				return fmt.Errorf("it has no effect on %v", created.Object["spec"])
			}
			return nil
		})
	}

	t.Run("quota", func(t *testing.T) {
		t.Parallel()
		ns := c.newNamespace(t)
		c.mustCreate(t, object(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: q}, spec: {hard: {count/configmaps: 0}}}`, ns))
		testkit.Eventually(t, func() error { return testkit.Refusal(c.try(t, configMap(ns, "a")), 403, "exceeded quota") })
	})
	t.Run("limit range", func(t *testing.T) {
		t.Parallel()
		ns := c.newNamespace(t)
		c.mustCreate(t, object(`{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s, name: l}, spec: {limits: [{type: Container, default: {cpu: 2}}]}}`, ns))
		admitted(t, workload(ns, "a", "a:1"), func(s samplev1.WorkloadSpec) bool {
			return s.Template.Spec.Containers[0].Resources.Limits.Cpu().Value() == 2
		})
	})
	t.Run("pod preset", func(t *testing.T) {
		t.Parallel()
		ns := c.newNamespace(t)
		c.mustCreate(t, object(`{apiVersion: vestibule.dev/v1alpha1, kind: PodPreset, metadata: {namespace: %s, name: p}, spec: {selector: {}, env: [{name: A, value: b}]}}`, ns))
		admitted(t, workload(ns, "a", "a:1"), func(s samplev1.WorkloadSpec) bool { return len(s.Template.Spec.Containers[0].Env) == 1 })
	})
	t.Run("default storage class", func(t *testing.T) {
		t.Parallel()
		c.mustCreate(t, object(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk,
 metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`))
		obj := object(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, metadata: {namespace: default, name: a}, spec: {
 template: {spec: {containers: [{name: main, image: a}]}},
 volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`)
		admitted(t, obj, func(s samplev1.WorkloadSpec) bool {
			class := s.VolumeClaimTemplates[0].Spec.StorageClassName
			return class != nil && *class == "fast"
		})
	})
}
