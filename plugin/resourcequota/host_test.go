package resourcequota

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/vestibule/vestibule/internal/quota/usage"
	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

type asWebhook struct{}

func (asWebhook) Initialize(plugin admission.Interface) {
	plugin.(usage.WebhookPlugin).LeaveCountsToCluster()
}

func TestACountThatTheHostWouldErase(t *testing.T) {
	job := func(replicas string) runtime.Object {
		return plugintest.Decode[unstructured.Unstructured](t, `{apiVersion: example.com/v1, kind: Job, replicas: `+replicas+`, spec: {containers: [{name: app}]}}`)
	}
	shapes, err := workload.NewSet(workload.Shape{Group: jobs.Group, Resource: jobs.Resource, PodSpec: "spec", Replicas: "replicas"})
	if err != nil {
		t.Fatal(err)
	}
	const selector = `scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: DoesNotExist}]}`
	for _, tc := range []struct {
		name, spec string
		mode       admission.PluginInitializers
		old        runtime.Object
		refused    bool
	}{
		{name: "a scope", spec: `scopes: [BestEffort]`, refused: true},
		{name: "a selector", spec: selector, refused: true},
		{name: "as a webhook", spec: selector, mode: admission.PluginInitializers{asWebhook{}}, refused: true},
		{name: "an update", spec: selector, old: job("1")},
		{name: "out of scope", spec: `scopes: [Terminating]`},
		{name: "no scope", spec: `scopeSelector: {}`},
		{name: "standalone", spec: selector, mode: admission.PluginInitializers{withoutHost{}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			q := newQuota(t, "q", "count/jobs.example.com: 1", "count/jobs.example.com: 0")
			q.Spec = *plugintest.Decode[corev1.ResourceQuotaSpec](t, tc.spec)
			q.Spec.Hard = q.Status.Hard
			host := plugintest.Fixture{Client: fake.NewClientset(q), Initializers: append(tc.mode, shapes)}
			err := host.Validate(t, Register, plugintest.Request(jobs, "", job("2"), tc.old))
			if tc.refused {
				plugintest.WantStatus(t, err, 403, `quota "q" cannot limit count/jobs.example.com within a scope`, "jobs.example.com/pods")
			} else {
				plugintest.WantStatus(t, err, 0)
			}
		})
	}
}
