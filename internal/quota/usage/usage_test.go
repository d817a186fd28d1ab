package usage

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/workload"
)

var jobs = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "jobs"}

func meter(t *testing.T, standalone bool) Meter {
	t.Helper()
	set, err := workload.NewSet(workload.Shape{Group: jobs.Group, Resource: jobs.Resource, PodSpec: "spec", Replicas: "replicas", ClaimTemplates: "claims"})
	if err != nil {
		t.Fatal(err)
	}
	return Meter{Workloads: set, Standalone: standalone}
}

func measure(t *testing.T, m Meter, resource schema.GroupVersionResource, text string) (Cost, error) {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &u.Object); err != nil {
		t.Fatal(err)
	}
	return m.Measure(resource, u)
}

func TestMeasure(t *testing.T) {
	const half = `spec: {containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}}}]}`
	for _, tc := range []struct {
		name, object string
		resource     schema.GroupVersionResource
		host, fails  bool
		want         figures
	}{
		{name: "replicas multiply", resource: jobs, object: "replicas: 3\n" + half, want: figures{
			"count/jobs.example.com": "1", "pods": "3", "cpu": "1500m", "requests.cpu": "1500m", "requests.memory": "3Gi", "limits.cpu": "0",
			"jobs.example.com/requests.millicpu": "1500", "jobs.example.com/requests.memory": "3Gi",
		}},
		{name: "behind a host only its own keys", resource: jobs, host: true, object: half, want: figures{
			"count/jobs.example.com": "1", "pods": "0", "requests.cpu": "0", "jobs.example.com/requests.millicpu": "500",
		}},
		{name: "a Pod behind a host", resource: pods.WithVersion("v1"), host: true, object: half, want: figures{"pods": "1", "requests.cpu": "500m"}},
		{name: "a finished Pod", resource: pods.WithVersion("v1"), object: "status: {phase: Failed}\n" + half, want: figures{"count/pods": "1", "pods": "0", "cpu": "0"}},
		{name: "a limit is also the request", resource: jobs, object: `spec: {containers: [{resources: {limits: {cpu: 2}}}]}`, want: figures{"cpu": "2", "limits.cpu": "2"}},
		{name: "init containers, sidecars and overhead", resource: jobs, want: figures{"cpu": "4100m"}, object: `spec: {overhead: {cpu: 100m},
  initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 1}}}, {resources: {requests: {cpu: 3}}}], containers: [{resources: {requests: {cpu: 2}}}]}`},
		{name: "claim templates", resource: jobs, object: `{replicas: 2, claims: [{spec: {resources: {requests: {storage: 5Gi}}}}]}`, want: figures{
			"persistentvolumeclaims": "2", "requests.storage": "10Gi", "jobs.example.com/requests.storage": "10Gi",
		}},
		{name: "negative replicas refund nothing", resource: jobs, object: "replicas: -3\n" + half, want: figures{"cpu": "0"}},
		{name: "a negative request pays for no other", resource: jobs, want: figures{"cpu": "4"},
			object: `spec: {containers: [{resources: {requests: {cpu: -4}}}, {resources: {requests: {cpu: 4}}}]}`},
		{name: "a vast figure does not wrap", resource: jobs, want: figures{"cpu": "18446744073709551614"},
			object: `{replicas: 2, spec: {containers: [{resources: {requests: {cpu: "1e9999"}}}]}}`},
		{name: "a fraction of a byte rounds up", resource: jobs, want: figures{"jobs.example.com/requests.memory": "1"},
			object: `spec: {containers: [{resources: {requests: {memory: 100m}}}]}`},
		{name: "malformed still counts", resource: jobs, object: `spec: {containers: 7}`, fails: true, want: figures{"count/jobs.example.com": "1", "pods": "0"}},
		{name: "a short name", resource: corev1.SchemeGroupVersion.WithResource("configmaps"), object: `{}`, want: figures{"configmaps": "1", "count/configmaps": "1"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			m := meter(t, !tc.host)
			cost, err := measure(t, m, tc.resource, tc.object)
			if (err != nil) != tc.fails {
				t.Errorf("error = %v, want one: %v", err, tc.fails)
			}
			got := figures{}
			for key := range tc.want {
				q := cost.Usage[key]
				got[key] = q.String()
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("usage (-want +got):\n%s", diff)
			}
			for key := range cost.Usage {
				if !m.Charges(tc.resource, key) {
					t.Errorf("charged under %s, which Charges denies", key)
				}
			}
		})
	}
}

func TestResources(t *testing.T) {
	own := []schema.GroupResource{jobs.GroupResource()}
	for _, tc := range []struct {
		key               corev1.ResourceName
		standalone, typed bool
		want              []schema.GroupResource
	}{
		{key: "count/jobs.example.com", want: own},
		{key: "configmaps", want: []schema.GroupResource{{Resource: "configmaps"}}},
		{key: "jobs.example.com/limits.millicpu", typed: true, want: own},
		{key: "others.example.com/limits.millicpu", want: []schema.GroupResource{}},
		{key: "cpu", want: []schema.GroupResource{pods, claims}},
		{key: "cpu", standalone: true, want: []schema.GroupResource{pods, claims, jobs.GroupResource()}},
	} {
		m := meter(t, tc.standalone)
		if diff := cmp.Diff(tc.want, m.Resources(tc.key)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", tc.key, diff)
		}
		if got := m.IsTypeKey(tc.key); got != tc.typed {
			t.Errorf("IsTypeKey(%s) = %v", tc.key, got)
		}
	}
}

func TestScopes(t *testing.T) {
	class := func(operator string) string {
		return `scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: ` + operator + `}]}`
	}
	for _, tc := range []struct {
		quota, object string
		want          bool
	}{
		{`{}`, `{}`, true},
		{`scopes: [NotTerminating]`, `{}`, false},
		{`scopes: [NotTerminating, BestEffort]`, `spec: {containers: [{}]}`, true},
		{`scopes: [Terminating, BestEffort]`, `spec: {containers: [{}]}`, false},
		{`scopes: [Terminating]`, `spec: {activeDeadlineSeconds: 5}`, true},
		{`scopes: [NotBestEffort]`, `spec: {initContainers: [{resources: {limits: {memory: 1}}}]}`, true},
		{`scopes: [CrossNamespacePodAffinity]`, `spec: {affinity: {}}`, false},
		{`scopes: [CrossNamespacePodAffinity]`, `spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{namespaces: [a]}]}}}`, true},
		{class(`In, values: [high]`), `spec: {priorityClassName: high}`, true},
		{class(`In, values: [high]`), `spec: {priorityClassName: low}`, false},
		{class(`NotIn, values: [high]`), `spec: {}`, true},
		{class(`Exists`), `spec: {}`, false},
		{class(`DoesNotExist`), `spec: {}`, true},
	} {
		var spec corev1.ResourceQuotaSpec
		if err := yaml.UnmarshalStrict([]byte(tc.quota), &spec); err != nil {
			t.Fatal(err)
		}
		cost, err := measure(t, meter(t, true), jobs, tc.object)
		if got := cost.InScopes(spec); err != nil || got != tc.want {
			t.Errorf("%s in %s = %v, %v; want %v", tc.object, tc.quota, got, err, tc.want)
		}
	}
}
