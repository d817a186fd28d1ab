package podplugins

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/admit"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/options"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func TestEnablingPluginsLeavesOlderObjectsEditable(t *testing.T) {
	var enabled []string
	disabled := []string{"LimitRanger", "PodPreset", "DefaultStorageClass"} // A standalone server has them on.
	server := vestibuletest.Start(t, vestibuletest.Config{APIs: []standalone.API{sample.API()}, Admission: func(o *options.AdmissionOptions) {
		sample.ConfigureAdmission(o)
		o.EnablePlugins, o.DisablePlugins = enabled, disabled
	}})
	c := newTenant(t, server, `scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"operator": "Exists", "effect": "NoExecute"}]'`)
	c.add(limitRange(`{type: Container, max: {cpu: 1, memory: 1Gi}}`))
	c.add(preset(`env: [{name: A}]`))
	offender := workload(`securityContext: {runAsUser: 0}, tolerations: [{key: gpu, operator: Exists}],
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}},
  containers: [{name: app, image: app, imagePullPolicy: Never, resources: {limits: {cpu: 2}}}]`)
	old := c.add(offender)

	disabled, enabled = nil, []string{
		"AlwaysPullImages", "DefaultTolerationSeconds", "LimitPodHardAntiAffinityTopology", "LimitRanger",
		"PodTolerationRestriction", "PodPreset", "SecurityContextDeny", "DefaultStorageClass",
	}
	testkit.Must(t, server.Restart())
	c.refuses(offender, "SecurityContextDeny")

	patch := func(text string) *samplev1.Workload {
		obj, err := c.workloads().Patch(t.Context(), old.GetName(), types.MergePatchType, []byte(text), metav1.PatchOptions{})
		testkit.Must(t, err)
		return typed(t, obj)
	}
	testkit.Must(t, differs(typed(t, old).Spec, patch(`{"metadata": {"labels": {"a": "b"}}}`).Spec))
	testkit.Must(t, differs(typed(t, old).Spec.Template, patch(`{"spec": {"replicas": 3}}`).Spec.Template))
	testkit.Must(t, differs("h", patch(`{"spec": {"template": {"spec": {"hostname": "h"}}}}`).Spec.Template.Spec.Hostname))
}

// withDefaults returns a tenant whose containers get limits and a variable.
func withDefaults(t *testing.T) *tenant {
	c := newTenant(t, shared, "")
	c.add(limitRange(`{type: Container, default: {cpu: 1}}`))
	c.add(preset(`env: [{name: A}]`))
	admits(c, workload(app), env, `[{name: A}]`)
	return c
}

func sidecarIsDefaulted(t *testing.T, obj *unstructured.Unstructured) error {
	containers := typed(t, obj).Spec.Template.Spec.Containers
	got := containers[len(containers)-1]
	got.TerminationMessagePath, got.TerminationMessagePolicy = "", ""
	return differs(*decode[corev1.Container](t,
		`{name: sidecar, image: "sidecar:1", imagePullPolicy: Always, env: [{name: A}], resources: {requests: {cpu: 1}, limits: {cpu: 1}}}`), got)
}

// rules matches the creates of workloads in the tenant's namespace.
func (c *tenant) rules(more string) string {
	return fmt.Sprintf(`rules: [{%sapiGroups: [%s], apiVersions: [v1], resources: [workloads]}],
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}`, more, workloads.Group, c.namespace)
}

func TestContainerAddedByAWebhook(t *testing.T) {
	c, handler := withDefaults(t), &admit.Handler{}
	resource := admit.Resource{Group: workloads.Group, Version: "v1", Names: []string{"workloads"}}
	testkit.Must(t, handler.Add("sidecar.example.com", admit.Mutate(resource, func(_ context.Context, _ *admit.Request, w, _ *samplev1.Workload) error {
		if pod := &w.Spec.Template.Spec; !slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == "sidecar" }) {
			pod.Containers = append(pod.Containers, corev1.Container{Name: "sidecar", Image: "sidecar:1"})
		}
		return nil
	})))
	webhook := httptest.NewTLSServer(handler)
	t.Cleanup(webhook.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	c.addForTest(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: sidecar},
  webhooks: [{name: sidecar.example.com, sideEffects: None, admissionReviewVersions: [v1], %s,
    clientConfig: {url: "%s/mutate/sidecar.example.com", caBundle: %q}}]}`, c.rules("operations: [CREATE], "), webhook.URL, ca))
	testkit.Eventually(t, func() error { return sidecarIsDefaulted(t, c.add(workload(app))) })
}

func TestContainerAddedByAnInitializer(t *testing.T) {
	c := withDefaults(t)
	c.addForTest(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: sidecar},
  initializers: [{name: sidecar.example.com, ` + c.rules("") + `}]}`)
	type result struct {
		obj *unstructured.Unstructured
		err error
	}
	created := make(chan result, 1)
	go func() {
		obj, err := c.create(workload(app))
		created <- result{obj, err}
	}()

	var pending *unstructured.Unstructured
	testkit.Eventually(t, func() error {
		list, err := c.workloads().List(t.Context(), metav1.ListOptions{LabelSelector: initialization.Label})
		if err != nil {
			return err
		}
		for i := range list.Items {
			pending = &list.Items[i]
		}
		return differs(1, len(list.Items))
	})
	at := []string{"spec", "template", "spec", "containers"}
	containers, _, err := unstructured.NestedSlice(pending.Object, at...)
	testkit.Must(t, err)
	testkit.Must(t, unstructured.SetNestedSlice(pending.Object, append(containers, map[string]any{"name": "sidecar", "image": "sidecar:1"}), at...))
	testkit.Must(t, initialization.Complete(pending, "sidecar.example.com"))
	_, err = c.workloads().Update(t.Context(), pending, metav1.UpdateOptions{})
	testkit.Must(t, err)

	revealed := <-created
	testkit.Must(t, revealed.err)
	testkit.Must(t, sidecarIsDefaulted(t, revealed.obj))
}
