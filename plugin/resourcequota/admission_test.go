package resourcequota

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vestibule/vestibule/internal/quota/recount"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

const configHeader = "apiVersion: apiserver.config.k8s.io/v1\nkind: ResourceQuotaConfiguration\n"

var jobs = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "jobs"}

// withoutHost keeps the plugin from recounting, so that a test sees its charges alone.
type withoutHost struct{}

func (withoutHost) Initialize(plugin admission.Interface) {
	plugin.(recount.Delegator).DelegateRecount()
}

func newQuota(t *testing.T, name, hard, used string) *corev1.ResourceQuota {
	q := plugintest.Decode[corev1.ResourceQuota](t, `status: {hard: {`+hard+`}, used: {`+used+`}}`)
	q.ObjectMeta, q.Spec.Hard = metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name), ResourceVersion: "1"}, q.Status.Hard
	return q
}

func wantUsed(t *testing.T, client kubernetes.Interface, name, used string) {
	t.Helper()
	q, err := client.CoreV1().ResourceQuotas("team").Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(newQuota(t, name, "", used).Status.Used, q.Status.Used); diff != "" {
		t.Errorf("usage of quota %s (-want +got):\n%s", name, diff)
	}
}

func TestValidate(t *testing.T) {
	job := func(resources string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: *plugintest.Decode[map[string]any](t, `{apiVersion: example.com/v1, kind: Job,
			metadata: {namespace: team, name: j}, spec: {containers: [{name: app, resources: {`+resources+`}}]}}`)}
	}
	cpu := func(amount string) runtime.Object { return job(`requests: {cpu: "` + amount + `"}`) }
	scale := func(n int32) runtime.Object { return &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: n}} }
	shapes, err := workload.NewSet(workload.Shape{Group: jobs.Group, Resource: jobs.Resource, PodSpec: "spec"})
	if err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		name, subresource, config string
		old, object               runtime.Object
		scope                     corev1.ResourceQuotaScope
		dryRun                    bool
		refusal                   string
		code                      int32
		used                      string // of 2 cpu, 1 of which is in use before
	}{
		{name: "fits exactly", object: cpu("1"), used: "2"},
		{name: "too much", object: cpu("1001m"), code: 403, refusal: "exceeded quota: q, requested: cpu=1001m, used: cpu=1, limited: cpu=2", used: "1"},
		{name: "a limit alone", object: job("limits: {cpu: 500m}"), used: "1500m"},
		{name: "no figure", object: job(""), code: 403, refusal: `must specify cpu for spec.containers[0] ("app")`, used: "1"},
		{name: "malformed", object: cpu("lots"), code: 400, used: "1"},
		{name: "dry run", object: cpu("1"), dryRun: true, used: "1"},
		{name: "dry run of too much", object: cpu("2"), dryRun: true, code: 403, used: "1"},
		{name: "out of scope", object: cpu("9"), scope: corev1.ResourceQuotaScopeTerminating, used: "1"},
		{name: "an increase pays the difference", old: cpu("1"), object: cpu("1200m"), used: "1200m"},
		{name: "a decrease is left to the recount", old: cpu("1"), object: cpu("100m"), used: "1"},
		{name: "older than the quota, without a figure", old: job(""), object: job(""), used: "1"},
		{name: "stored malformed", old: cpu("lots"), object: cpu("lots"), used: "1"},
		{name: "status", subresource: "status", old: cpu("1"), object: cpu("9"), used: "1"},
		{name: "scale up", subresource: "scale", old: scale(2), object: scale(3), used: "1500m"},
		{name: "scale too far", subresource: "scale", old: scale(2), object: scale(5), code: 403, used: "1"},
		{name: "scale down", subresource: "scale", old: scale(9), object: scale(8), used: "1"},
		{name: "a limited resource that no quota covers", object: job("requests: {cpu: 1, memory: 1Gi}"), code: 403, refusal: "insufficient quota", used: "1",
			config: configHeader + "limitedResources: [{apiGroup: example.com, resource: jobs, matchContains: [memory]}]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			q := newQuota(t, "q", "cpu: 2", "cpu: 1")
			if tc.scope != "" {
				q.Spec.Scopes = append(q.Spec.Scopes, tc.scope)
			}
			host := plugintest.Fixture{
				Client: fake.NewClientset(q), Dynamic: []runtime.Object{cpu("500m")},
				Config: tc.config, Initializers: admission.PluginInitializers{shapes, withoutHost{}},
			}
			operation := admission.Create
			if tc.old != nil {
				operation = admission.Update
			}
			a := admission.NewAttributesRecord(tc.object, tc.old, schema.GroupVersionKind{}, "team", "j", jobs, tc.subresource, operation, nil, tc.dryRun, nil)
			plugintest.WantStatus(t, host.Validate(t, Register, a), tc.code, tc.refusal)
			wantUsed(t, host.Client, "q", "cpu: "+tc.used)
		})
	}
}

func TestBadConfiguration(t *testing.T) {
	for config, want := range map[string]string{
		configHeader + "limitedResource: []":                      `unknown field "limitedResource"`,
		configHeader + "limitedResources: [{matchContains: [a]}]": "limitedResources[0].resource",
		configHeader + "---\n" + configHeader:                     "found 2 documents",
	} {
		if _, err := loadConfig(strings.NewReader(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", config, err, want)
		}
	}
}

func TestAQuotaThatTheCacheHasNotSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, events := fake.NewClientset(), watch.NewFake()
		client.PrependWatchReactor("resourcequotas", clienttesting.DefaultWatchReactor(events, nil))
		plugin, err := plugintest.Fixture{Client: client, Initializers: admission.PluginInitializers{withoutHost{}}}.Plugin(t, Register)
		if err != nil {
			t.Fatal(err)
		}
		create := func(resource string) error {
			a := plugintest.Request(corev1.SchemeGroupVersion.WithResource(resource), "", &metav1.PartialObjectMetadata{}, nil)
			return plugin.(admission.ValidationInterface).Validate(t.Context(), a, plugintest.Objects)
		}
		plugintest.WantStatus(t, create("secrets"), 0)
		plugintest.WantStatus(t, create("resourcequotas"), 0)
		full := newQuota(t, "q", "secrets: 1", "secrets: 1")
		if err := client.Tracker().Add(full); err != nil {
			t.Fatal(err)
		}
		plugintest.WantStatus(t, create("secrets"), 503, `quotas of namespace "team" have not been loaded`)

		verdict := make(chan error, 1)
		go func() { verdict <- create("secrets") }()
		synctest.Wait()
		events.Add(full)
		plugintest.WantStatus(t, <-verdict, 403, "exceeded quota: q")
	})
}
