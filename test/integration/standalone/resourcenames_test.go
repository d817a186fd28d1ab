package standalone_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
)

func inDefault(kind, spec string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: %s, metadata: {namespace: default, name: a}, spec: %s}`, kind, spec)
}

func TestLimitsThatCannotWorkAreRefused(t *testing.T) {
	for field, obj := range map[string]*unstructured.Unstructured{
		"spec.hard[request.cpu]":     inDefault("ResourceQuota", `{hard: {request.cpu: 1}}`),
		"spec.hard[pods]":            inDefault("ResourceQuota", `{hard: {pods: 500m}}`),
		"spec.scopes[0]":             inDefault("ResourceQuota", `{hard: {cpu: 1}, scopes: [BestEffort]}`),
		"[0].operator":               inDefault("ResourceQuota", `{scopeSelector: {matchExpressions: [{scopeName: BestEffort, operator: DoesNotExist}]}}`),
		"spec.limits[0].max[memroy]": inDefault("LimitRange", `{limits: [{type: Container, max: {memroy: 1}}]}`),
		"spec.limits[0].min[Memory]": inDefault("LimitRange", `{limits: [{type: Pod, min: {Memory: 1}}]}`),
		"resources.limits[memroy]": object(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, metadata: {namespace: default, name: a},
 spec: {template: {spec: {containers: [{name: a, image: a, resources: {limits: {memroy: 1}}}]}}}}`),
	} {
		if err := testkit.Refusal(admin.try(t, obj), 422, field); err != nil {
			t.Errorf("%s: %v", obj.GetKind(), err)
		}
	}
}

func TestQuotaKeyThatLimitsNothingGetsAWarning(t *testing.T) {
	const workloads = "workloads.sample.vestibule.dev"
	for key, want := range map[string]string{
		"count/workloads":           `use "count/` + workloads + `"`,
		"count/Workload":            `use "count/` + workloads + `"`,
		"count/workloads.sample":    `use "count/` + workloads + `"`,
		"count/widget.example.com":  `use "count/widgets.example.com"`,
		"count/cm":                  `use "count/configmaps"`,
		"count/namespaces":          "not in a namespace",
		"count/deployments.apps":    "does not serve",
		"workloads/requests.memory": `use "` + workloads + `/requests.memory"`,
		workloads + "/requests.cpu": `use "` + workloads + `/requests.millicpu"`,
		"workloads/memory":          `use "` + workloads + `/requests.memory"`,
		"count/" + workloads:        "",
		"count/configmaps":          "",
		workloads + "/pods":         "",
		"requests.example.com/gpu":  "",
		"workloads.storageclass.storage.k8s.io/requests.storage": "",
	} {
		var got strings.Builder
		config := shared.Admin()
		config.WarningHandler = rest.NewWarningWriter(&got, rest.WarningWriterOptions{})
		testkit.Must(t, newClient(config).try(t, inDefault("ResourceQuota", `{hard: {`+key+`: 1}}`)))
		if !strings.Contains(got.String(), want) || want == "" && got.Len() > 0 {
			t.Errorf("%s: got the warnings %q, want %q", key, &got, want)
		}
	}
}
