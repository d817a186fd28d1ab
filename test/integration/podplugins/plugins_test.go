package podplugins

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vestibule/vestibule/internal/testkit"
)

func pullPolicy(pod *corev1.PodSpec) corev1.PullPolicy          { return pod.Containers[0].ImagePullPolicy }
func tolerations(pod *corev1.PodSpec) []corev1.Toleration       { return pod.Tolerations }
func resources(pod *corev1.PodSpec) corev1.ResourceRequirements { return pod.Containers[0].Resources }
func env(pod *corev1.PodSpec) []corev1.EnvVar                   { return pod.Containers[0].Env }

func limitRange(item string) string {
	return `{apiVersion: v1, kind: LimitRange, spec: {limits: [` + item + `]}}`
}

func preset(spec string) string {
	return `{apiVersion: vestibule.dev/v1alpha1, kind: PodPreset, spec: {` + spec + `}}`
}

func TestAlwaysPullImages(t *testing.T) {
	c := newTenant(t, shared, "")
	never := workload(`containers: [{name: app, image: "app:1", imagePullPolicy: Never}]`)
	admits(c, never, pullPolicy, "Always")
	admits(c, strings.Replace(never, "/v1", "/v1beta1", 1), pullPolicy, "Always")
}

func TestDefaultTolerationSeconds(t *testing.T) {
	admits(newTenant(t, shared, ""), workload(app), tolerations, `
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}`)
}

func TestLimitPodHardAntiAffinityTopology(t *testing.T) {
	newTenant(t, shared, "").refuses(
		workload(app+`, affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}`),
		"spec.template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey")
}

func TestSecurityContextDeny(t *testing.T) {
	newTenant(t, shared, "").refuses(workload(app+`, securityContext: {runAsUser: 0}`), "spec.template.spec.securityContext.runAsUser")
}

func TestLimitRanger(t *testing.T) {
	c := newTenant(t, shared, "")
	c.add(limitRange(`{type: Container, max: {cpu: 2}, defaultRequest: {cpu: 1}}`))
	// With no wait: a range binds from its creation.
	got := resources(&typed(t, c.add(workload(app))).Spec.Template.Spec)
	testkit.Must(t, differs(*decode[corev1.ResourceRequirements](t, `{requests: {cpu: 1}, limits: {cpu: 2}}`), got))
	c.refuses(workload(`containers: [{name: app, image: app, resources: {limits: {cpu: 3}}}]`), "spec.template.spec.containers[0].resources.limits[cpu]")

	c.add(limitRange(`{type: Container, max: {memory: 1Gi}}`))
	admits(c, workload(app), resources, `{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 1Gi}}`)
}

func TestPodTolerationRestriction(t *testing.T) {
	c := newTenant(t, shared, `scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "team", "value": "a"}]',
  scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "team", "operator": "Exists"}, {"operator": "Exists", "effect": "NoExecute"}]'`)
	admits(c, workload(app), func(pod *corev1.PodSpec) corev1.Toleration { return pod.Tolerations[len(pod.Tolerations)-1] }, `{key: team, value: a}`)
	c.refuses(workload(app+`, tolerations: [{key: gpu, operator: Exists}]`), "is not covered by the whitelist")
	c.refuses(workload(app+`, tolerations: [{key: team, value: b}]`), "conflicts with the default")

	c = newTenant(t, shared, `scheduler.alpha.kubernetes.io/defaultTolerations: "team=a"`)
	c.refuses(workload(app), `annotation scheduler.alpha.kubernetes.io/defaultTolerations of namespace "`+c.namespace+`" is malformed`)
}

func TestPodPreset(t *testing.T) {
	c := newTenant(t, shared, "")
	c.add(preset(`env: [{name: PORT, value: "80"}]`))
	admits(c, workload(app), env, `[{name: PORT, value: "80"}]`)

	t.Log("A conflict in one of two containers changes neither.")
	pod := typed(t, c.add(workload(`containers: [{name: a, image: a}, {name: b, image: b, env: [{name: PORT, value: "81"}]}]`))).Spec.Template.Spec
	testkit.Must(t, differs([][]corev1.EnvVar{nil, {{Name: "PORT", Value: "81"}}}, [][]corev1.EnvVar{pod.Containers[0].Env, pod.Containers[1].Env}))
	testkit.Must(t, c.warned(`no preset was applied: spec.template.spec.containers[1].env: "PORT"`))

	t.Log("A malformed preset is named, and the others still apply.")
	bad := c.add(preset(`volumes: [{name: v, emptyDir: 3}]`))
	testkit.Eventually(t, func() error {
		got := env(&typed(t, c.add(workload(app))).Spec.Template.Spec)
		return errors.Join(c.warned(`preset "`+bad.GetName()+`" is malformed`), differs([]corev1.EnvVar{{Name: "PORT", Value: "80"}}, got))
	})
}

func TestDefaultStorageClass(t *testing.T) {
	c := newTenant(t, shared, "")
	class := func(name string) string {
		return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk,
  metadata: {name: ` + name + `, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`
	}
	const stateful = `{apiVersion: sample.vestibule.dev/v1, kind: Workload, spec: {volumeClaimTemplates: [{metadata: {name: data}}], template: {spec: {` + app + `}}}}`
	first := c.addForTest(class("first"))
	testkit.Eventually(t, func() error {
		obj, err := c.create(stateful)
		if err != nil {
			return err
		}
		return differs(new(first.GetName()), typed(t, obj).Spec.VolumeClaimTemplates[0].Spec.StorageClassName)
	})
	c.addForTest(class("second"))
	c.refuses(stateful, "spec.volumeClaimTemplates[0].spec.storageClassName: must be set while more than one")
}

func TestCustomResourceDeclaredInTheFile(t *testing.T) {
	c := newTenant(t, shared, "")
	task := func(pod string) string { return `{apiVersion: example.com/v1, kind: Task, spec: {pod: {` + pod + `}}}` }
	containers, _, err := unstructured.NestedSlice(c.add(task(`containers: [{name: a, novel: 1}]`)).Object, "spec", "pod", "containers")
	testkit.Must(t, err)
	testkit.Must(t, differs([]any{map[string]any{"name": "a", "novel": int64(1), "imagePullPolicy": "Always"}}, containers))

	c.refuses(task(`securityContext: {fsGroup: 1}`), "spec.pod.securityContext.fsGroup")
	if _, err := c.create(task(`containers: none`)); !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), "spec.pod") {
		t.Errorf("a malformed pod: got error %v, want a 400 that names the field", err)
	}
}
