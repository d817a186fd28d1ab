package limitranger_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/limitranger"
)

func limitRange(name, items string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: LimitRange, metadata: {name: %s, namespace: team}, spec: {limits: [%s]}}\n", name, items)
}

// pod has one container, named a.
func pod(resources string) string {
	return `spec: {containers: [{name: a, resources: {` + resources + `}}]}`
}

func recorded(record, spec string) string {
	return `{metadata: {annotations: {kubernetes.io/limit-ranger: "LimitRanger plugin set: ` + record + `"}}, ` + spec + `}`
}

func TestDefaults(t *testing.T) {
	const both = "cpu request for container a; cpu limit for container a"
	defaults := limitRange("r", `{type: Container, default: {cpu: "2"}, defaultRequest: {cpu: "1"}}`)
	plugintest.Run(t, limitranger.Register, []plugintest.Case{
		{Name: "no range", Object: pod(``)},
		{Name: "both", Host: defaults, Object: pod(``), Want: recorded(both, pod(`requests: {cpu: "1"}, limits: {cpu: "2"}`))},
		{Name: "a limit is the request too", Host: defaults, Object: pod(`limits: {cpu: 500m}`)},
		{
			Name: "from max", Host: limitRange("r", `{type: Container, min: {cpu: "1"}, max: {cpu: "4"}}`),
			Object: pod(``), Want: recorded(both, pod(`requests: {cpu: "4"}, limits: {cpu: "4"}`)),
		},
		{
			Name: "from min", Host: limitRange("r", `{type: Container, min: {memory: 1Mi, cpu: "1"}}`),
			Object: pod(``), Want: recorded("cpu, memory request for container a", pod(`requests: {cpu: "1", memory: 1Mi}`)),
		},
		{
			Name: "in name order", Host: defaults + limitRange("a", `{type: Container, default: {cpu: "3"}}`),
			Object: pod(``), Want: recorded(both, pod(`requests: {cpu: "3"}, limits: {cpu: "3"}`)),
		},
		{
			Name: "init but not ephemeral containers", Host: limitRange("r", `{type: Container, min: {cpu: "1"}}`),
			Object: `spec: {initContainers: [{name: i}], ephemeralContainers: [{name: e}]}`,
			Want:   recorded("cpu request for init container i", `spec: {initContainers: [{name: i, resources: {requests: {cpu: "1"}}}], ephemeralContainers: [{name: e}]}`),
		},
		{
			Name: "an update fills only what it adds", Host: defaults, TemplateOnly: true,
			Old: `spec: {containers: [{name: old}]}`, Object: `spec: {containers: [{name: old}, {name: a}]}`,
			Want: recorded(both, `spec: {containers: [{name: old}, {name: a, resources: {requests: {cpu: "1"}, limits: {cpu: "2"}}}]}`),
		},
		{
			Name: "an earlier record is kept", Host: defaults, Object: recorded("cpu limit for container b", pod(``)),
			Want: recorded("cpu limit for container b; "+both, pod(`requests: {cpu: "1"}, limits: {cpu: "2"}`)),
		},
		{
			Name: "a request above the default limit", Host: defaults, TemplateOnly: true, Object: pod(`requests: {cpu: "3"}`),
			Denied: []string{"spec.containers[0].resources.requests[cpu]"}, Message: "above the default limit 2",
		},
	})
}

func TestBounds(t *testing.T) {
	const request, limit = "spec.containers[0].resources.requests[cpu]", "spec.containers[0].resources.limits[cpu]"
	var (
		container = limitRange("r", `{type: Container, min: {cpu: 100m}, max: {cpu: "2"}}`)
		ratio     = limitRange("r", `{type: Container, maxLimitRequestRatio: {cpu: 1500m}}`)
		whole     = limitRange("r", `{type: Pod, max: {memory: 3Gi}}`)
		storage   = limitRange("r", `{type: PersistentVolumeClaim, min: {storage: 1Gi}, max: {storage: 2Gi}}`)
	)
	claim := func(size string) string { return `spec: {resources: {requests: {storage: ` + size + `}}}` }
	withInit := func(policy string) string {
		return `spec: {initContainers: [{name: i, ` + policy + `resources: {limits: {memory: 2Gi}}}], containers: [{name: a, resources: {limits: {memory: 2Gi}}}]}`
	}
	plugintest.Run(t, limitranger.Register, []plugintest.Case{
		{Name: "at the bounds", Host: container, Object: pod(`requests: {cpu: 100m}, limits: {cpu: "2"}`)},
		{Name: "below", Host: container, Object: pod(`requests: {cpu: 99m}, limits: {cpu: 99m}`), Denied: []string{request, limit}, Message: `LimitRange "r"`},
		{Name: "above", Host: container, Object: pod(`requests: {cpu: "1"}, limits: {cpu: 2001m}`), Denied: []string{limit}, Message: "at most 2, but is 2001m"},
		{Name: "past int64", Host: container, Object: pod(`requests: {cpu: "1"}, limits: {cpu: "1e400"}`), Denied: []string{limit}},
		{Name: "at the ratio", Host: ratio, Object: pod(`requests: {cpu: "2"}, limits: {cpu: "3"}`)},
		{Name: "above the ratio", Host: ratio, Object: pod(`requests: {cpu: "2"}, limits: {cpu: 3001m}`), Denied: []string{limit}},
		{Name: "a ratio without a limit", Host: ratio, Object: pod(`requests: {cpu: "2"}`), Denied: []string{limit}},
		{Name: "a ratio of zeros", Host: ratio, Object: pod(`requests: {cpu: "0"}, limits: {cpu: "0"}`), Denied: []string{limit}},
		{Name: "an init container does not add up", Host: whole, Object: withInit(``)},
		{Name: "a sidecar does", Host: whole, Object: withInit(`restartPolicy: Always, `), Denied: []string{"spec", "spec"}, Message: "at most 3Gi, but is 4Gi"},
		{Name: "a pod without a limit", Host: whole, Object: pod(``), Denied: []string{"spec"}, Message: "not set"},
		{Name: "the pod's own limit", Host: whole, Object: `spec: {resources: {limits: {memory: 1Gi}}, containers: [{name: a}]}`},
		{Name: "a claim", Host: storage, Claim: true, Object: claim("2Gi")},
		{Name: "a small claim", Host: storage, Claim: true, Object: claim("1Mi"), Denied: []string{"spec.resources.requests[storage]"}},
		{Name: "a claim that grows", Host: storage, Claim: true, Old: claim("3Gi"), Object: claim("4Gi"), Denied: []string{"spec.resources.requests[storage]"}},
		{Name: "an old claim is bound", Host: storage, Claim: true, Old: claim("3Gi"), Object: `spec: {volumeName: v, resources: {requests: {storage: 3Gi}}}`},
		{Name: "an old pod gets an image", Host: container, Old: pod(``), Object: `spec: {containers: [{name: a, image: two, resources: {}}]}`},
		{
			Name: "a resize", Host: container, Subresource: "resize", Old: pod(`requests: {cpu: "1"}, limits: {cpu: "1"}`),
			Object: pod(`requests: {cpu: "1"}, limits: {cpu: "3"}`), Denied: []string{limit},
		},
		{
			Name: "a malformed range", Host: limitRange("bad", `{type: Container, min: {cpu: "2"}, default: {cpu: "1"}}`), Object: pod(`limits: {cpu: "2"}`),
			Denied: []string{limit}, Message: `LimitRange "bad", for container "a": the range is malformed: for cpu, default 1 is less than min 2`,
		},
	})
}

func TestRangeThatTheCacheHasNotSeen(t *testing.T) {
	host := plugintest.NewHost(t, "")
	host.Client.PrependWatchReactor("limitranges", clienttesting.DefaultWatchReactor(watch.NewFake(), nil))
	plugin, err := host.Plugin(limitranger.Register, "")
	if err != nil {
		t.Fatal(err)
	}
	host.Sync(t)
	if err := host.Client.Tracker().Add(plugintest.Decode[corev1.LimitRange](t, limitRange("r", `{type: Pod, min: {cpu: "1"}}`))); err != nil {
		t.Fatal(err)
	}
	request := plugintest.Request(corev1.SchemeGroupVersion.WithResource("pods"), "", plugintest.Decode[corev1.Pod](t, pod(``)), nil)
	plugintest.CheckRefusal(t, plugintest.Admit(t.Context(), t, plugin, request), 403, `LimitRange "r"`, "spec")
}
