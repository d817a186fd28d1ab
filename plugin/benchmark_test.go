package plugin_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
	podsecurityapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/vestibule/vestibule/plugin/alwayspullimages"
	"github.com/vestibule/vestibule/plugin/defaulttolerationseconds"
	"github.com/vestibule/vestibule/plugin/internal/plugintest"
	"github.com/vestibule/vestibule/plugin/limitpodhardantiaffinitytopology"
	"github.com/vestibule/vestibule/plugin/limitranger"
	"github.com/vestibule/vestibule/plugin/podpreset"
	"github.com/vestibule/vestibule/plugin/podtolerationrestriction"
	"github.com/vestibule/vestibule/plugin/securitycontextdeny"
)

// Every plugin admits this pod, and every mutator has something to add to each container or to the pod.
const pod = `
metadata: {name: web, labels: {app: web}}
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname}]}}
  tolerations: [{key: gpu, operator: Exists}]
  containers:
  - &container
    name: a
    image: example.com/web:1
    env: [{name: MODE, value: fast}]
    resources: {requests: {cpu: 100m}, limits: {cpu: 500m}}
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  - *container
  - *container`

const host = `
apiVersion: v1
kind: Namespace
metadata:
  name: team
  annotations:
    scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "team", "operator": "Exists"}]'
    scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "team", "operator": "Exists"}, {"key": "gpu", "operator": "Exists"}, {"operator": "Exists", "effect": "NoSchedule"}]'
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: team}
spec: {limits: [{type: Container, max: {cpu: "2", memory: 1Gi}, default: {memory: 256Mi}}]}
---
apiVersion: vestibule.dev/v1alpha1
kind: PodPreset
metadata: {name: cache, namespace: team, resourceVersion: "1"}
spec:
  selector: {matchLabels: {app: web}}
  env: [{name: CACHE, value: /cache}]
  volumeMounts: [{name: cache, mountPath: /cache}]
  volumes: [{name: cache, emptyDir: {}}]`

// BenchmarkPod measures both phases of each plugin that works from caches, on a create of a pod with
// three containers. PodSecurity is the yardstick: the checks of its restricted level, on the same pod.
func BenchmarkPod(b *testing.B) {
	template := plugintest.Decode[corev1.Pod](b, pod)
	template.Spec.Containers[1].Name, template.Spec.Containers[2].Name = "b", "c"

	b.Run("PodSecurity", func(b *testing.B) {
		evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
		if err != nil {
			b.Fatal(err)
		}
		restricted := podsecurityapi.LevelVersion{Level: podsecurityapi.LevelRestricted, Version: podsecurityapi.LatestVersion()}
		measure(b, template, func(a admission.Attributes) {
			pod := a.GetObject().(*corev1.Pod)
			if result := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &pod.ObjectMeta, &pod.Spec)); !result.Allowed {
				b.Fatal(result.ForbiddenDetail())
			}
		})
	})
	for _, p := range []struct {
		name     string
		register func(*admission.Plugins)
	}{
		{alwayspullimages.PluginName, alwayspullimages.Register},
		{defaulttolerationseconds.PluginName, defaulttolerationseconds.Register},
		{limitpodhardantiaffinitytopology.PluginName, limitpodhardantiaffinitytopology.Register},
		{limitranger.PluginName, limitranger.Register},
		{podpreset.PluginName, podpreset.Register},
		{podtolerationrestriction.PluginName, podtolerationrestriction.Register},
		{securitycontextdeny.PluginName, securitycontextdeny.Register},
	} {
		b.Run(p.name, func(b *testing.B) {
			cluster := plugintest.NewHost(b, host)
			plugin, err := cluster.Plugin(p.register, "")
			if err != nil {
				b.Fatal(err)
			}
			cluster.Sync(b)
			mutator, _ := plugin.(admission.MutationInterface)
			validator, _ := plugin.(admission.ValidationInterface)
			ctx := b.Context()
			measure(b, template, func(a admission.Attributes) {
				if mutator != nil {
					err = mutator.Admit(ctx, a, nil)
				}
				if validator != nil && err == nil {
					err = validator.Validate(ctx, a, nil)
				}
				if err != nil {
					b.Fatal(err)
				}
			})
		})
	}
}

// measure gives each call a fresh pod. They are copied with the timer stopped, in batches small
// enough to stay in the processor's cache, as a pod that a server has just decoded does.
func measure(b *testing.B, template *corev1.Pod, admit func(admission.Attributes)) {
	pods := corev1.SchemeGroupVersion.WithResource("pods")
	batch := make([]admission.Attributes, 16)
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		if i%len(batch) == 0 {
			b.StopTimer()
			for j := range batch {
				batch[j] = plugintest.Request(pods, "", template.DeepCopy(), nil)
			}
			b.StartTimer()
		}
		admit(batch[i%len(batch)])
	}
}
