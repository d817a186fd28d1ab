package usage

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

type figures = map[corev1.ResourceName]string

func wantFigures(t *testing.T, m Meter, object string, want figures) {
	t.Helper()
	cost, err := measure(t, m, jobs, object)
	if err != nil {
		t.Fatal(err)
	}
	got := figures{}
	for key := range want {
		q := cost.Usage[key]
		got[key] = q.String()
		if !q.IsZero() && (!m.Charges(jobs, key) || !slices.Contains(m.Resources(key), jobs.GroupResource())) {
			t.Errorf("%s is charged, but would not be checked or recounted", key)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("usage of %s (-want +got):\n%s", object, diff)
	}
}

func TestDevicesHugePagesAndStorageClasses(t *testing.T) {
	const object = `{replicas: 2,
  spec: {containers: [{resources: {limits: {example.com/gpu: 2, example.com/a_b: 1, hugepages-2Mi: 4Mi, kubernetes.io/native: 1, bare: 1}}}]},
  claims: [
    {spec: {storageClassName: gold, resources: {requests: {storage: 1Gi}}}},
    {metadata: {annotations: {volume.beta.kubernetes.io/storage-class: gold}}, spec: {storageClassName: tin, resources: {requests: {storage: 2Gi}}}},
    {spec: {resources: {requests: {storage: 4Gi}}}}]}`
	wantFigures(t, meter(t, true), object, figures{
		"requests.example.com/gpu": "4", "hugepages-2Mi": "8Mi", "requests.hugepages-2Mi": "8Mi",
		"gold.storageclass.storage.k8s.io/requests.storage": "6Gi", "gold.storageclass.storage.k8s.io/persistentvolumeclaims": "4",
		"tin.storageclass.storage.k8s.io/requests.storage": "0", "requests.storage": "14Gi",
		// Kubernetes charges nothing to these.
		"example.com/gpu": "0", "limits.example.com/gpu": "0", "limits.hugepages-2Mi": "0", "requests.kubernetes.io/native": "0", "requests.bare": "0",
	})
	behindHost := figures{
		"jobs.example.com/requests.example.com_gpu": "4", "jobs.example.com/requests.example.com_a_b": "2", "jobs.example.com/requests.hugepages-2Mi": "8Mi",
		"jobs.example.com/storageclass.gold.requests.storage": "6Gi", "jobs.example.com/storageclass.gold.persistentvolumeclaims": "4",
	}
	for key := range behindHost {
		if !meter(t, false).IsTypeKey(key) {
			t.Errorf("%s would be left to the host", key)
		}
	}
	behindHost["requests.example.com/gpu"] = "0"
	wantFigures(t, meter(t, false), object, behindHost)
}

func TestNoFigureHidesAnother(t *testing.T) {
	const tiny = `resources: {requests: {cpu: 1m}, limits: {cpu: 1m}}, `
	const sharer = `{resources: {requests: {cpu: 1}, limits: {cpu: 3}}}`
	for spec, want := range map[string]figures{
		tiny + `containers: [{resources: {requests: {cpu: 64}}}]`:                                              {"requests.cpu": "64", "limits.cpu": "64"},
		tiny + `initContainers: [{resources: {requests: {cpu: 64}}}]`:                                          {"requests.cpu": "64", "limits.cpu": "64"},
		tiny + `containers: [{resources: {requests: {cpu: 1m}, limits: {cpu: 64}}}]`:                           {"requests.cpu": "1m", "limits.cpu": "64"},
		`containers: [{resources: {requests: {cpu: 64}, limits: {cpu: 1m}}}]`:                                  {"requests.cpu": "64", "limits.cpu": "64"},
		`resources: {limits: {hugepages-2Mi: 2Mi}}, containers: [{resources: {limits: {hugepages-2Mi: 1Gi}}}]`: {"hugepages-2Mi": "1Gi"},
		`resources: {requests: {cpu: 3}, limits: {cpu: 4}}, containers: [` + sharer + `, ` + sharer + `]`:      {"requests.cpu": "3", "limits.cpu": "4"},
	} {
		wantFigures(t, meter(t, true), "spec: {"+spec+"}", want)
	}
}
