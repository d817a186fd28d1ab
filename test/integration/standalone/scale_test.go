package standalone_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func scalable(version, namespace string) *unstructured.Unstructured {
	return object(`{apiVersion: sample.vestibule.dev/%s, kind: Workload, metadata: {namespace: %q, name: site},
 spec: {replicas: 1, template: {metadata: {labels: {app: site}}, spec: {containers: [{name: main, image: site}]}}}}`, version, namespace)
}

func scalePath(w *unstructured.Unstructured) string {
	return fmt.Sprintf("/apis/%s/namespaces/%s/workloads/%s/scale", w.GetAPIVersion(), w.GetNamespace(), w.GetName())
}

func (c client) scale(t *testing.T, w *unstructured.Unstructured, replicas int, dryRun ...string) error {
	_, err := c.resource(w).Patch(t.Context(), w.GetName(), types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas),
		metav1.PatchOptions{FieldManager: "scaler", DryRun: dryRun}, "scale")
	return err
}

func TestWorkloadScales(t *testing.T) {
	for _, version := range []string{"v1", "v1beta1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			manifest := scalable(version, admin.newNamespace(t))
			send := func(request *rest.Request, scale *autoscalingv1.Scale) error {
				body, err := json.Marshal(scale)
				testkit.Must(t, err)
				return request.AbsPath(scalePath(manifest)).Body(body).Do(t.Context()).Error()
			}
			put := func(scale *autoscalingv1.Scale) error { return send(admin.RESTClient().Put(), scale) }
			apply := func(scale *autoscalingv1.Scale) error {
				return send(admin.RESTClient().Patch(types.ApplyPatchType).Param("fieldManager", "autoscaler"), scale)
			}
			kind := metav1.TypeMeta{APIVersion: "autoscaling/v1", Kind: "Scale"}
			five := &autoscalingv1.Scale{TypeMeta: kind, ObjectMeta: metav1.ObjectMeta{Name: "site"}, Spec: autoscalingv1.ScaleSpec{Replicas: 5}}
			testkit.Must(t, testkit.Refusal(put(five), 404, `"site" not found`))
			testkit.Must(t, testkit.Refusal(apply(five), 404, `"site" not found`))

			workloads := admin.resource(manifest)
			_, err := workloads.Apply(t.Context(), "site", manifest, metav1.ApplyOptions{FieldManager: "owner"})
			testkit.Must(t, err)
			testkit.Must(t, testkit.Refusal(apply(five), 409, `conflict with "owner"`))
			testkit.Must(t, testkit.Refusal(admin.scale(t, manifest, -1), 422, "spec.replicas"))
			testkit.Must(t, admin.scale(t, manifest, 9, metav1.DryRunAll))
			testkit.Must(t, admin.scale(t, manifest, 3))
			_, err = workloads.Apply(t.Context(), "site", manifest, metav1.ApplyOptions{FieldManager: "owner"})
			testkit.Must(t, testkit.Refusal(err, 409, `conflict with "scaler" with subresource "scale" using sample.vestibule.dev/`+version))

			w, err := workloads.Patch(t.Context(), "site", types.MergePatchType, []byte(`{"status":{"replicas":2}}`), metav1.PatchOptions{}, "status")
			testkit.Must(t, err)
			if w.GetGeneration() != 2 {
				t.Errorf("after one change of the replicas, the generation is %d", w.GetGeneration())
			}
			body, err := admin.RESTClient().Get().AbsPath(scalePath(w)).DoRaw(t.Context())
			testkit.Must(t, err)
			got := &autoscalingv1.Scale{}
			testkit.Must(t, json.Unmarshal(body, got))
			want := &autoscalingv1.Scale{
				TypeMeta: kind,
				ObjectMeta: metav1.ObjectMeta{
					Namespace: w.GetNamespace(), Name: "site", UID: w.GetUID(), ResourceVersion: w.GetResourceVersion(), CreationTimestamp: w.GetCreationTimestamp(),
				},
				Spec:   autoscalingv1.ScaleSpec{Replicas: 3},
				Status: autoscalingv1.ScaleStatus{Replicas: 2, Selector: "app=site"},
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}

			got.Spec.Replicas = 0
			testkit.Must(t, put(got))
			testkit.Must(t, testkit.Refusal(put(got), 409, "has been modified"))
			testkit.Must(t, put(five))
			w, err = admin.get(t, w)
			testkit.Must(t, err)
			if replicas, _, _ := unstructured.NestedInt64(w.Object, "spec", "replicas"); replicas != 5 {
				t.Errorf("the Workload has %d replicas, want 5", replicas)
			}
		})
	}
}

func TestScalingIsAdmitted(t *testing.T) {
	t.Parallel()
	c := newClient(vestibuletest.Start(t, vestibuletest.Config{APIs: []standalone.API{sample.API()}, Admission: sample.ConfigureAdmission}).Admin())
	w := c.mustCreate(t, scalable("v1beta1", "default"))
	c.mustCreate(t, validatingPolicy("gentle", `validations: [{expression: "object.spec.replicas <= oldObject.spec.replicas + 5", message: too steep}],
 matchConstraints: {resourceRules: [{operations: [UPDATE], apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads/scale]}]}`))
	c.mustCreate(t, validatingBinding("gentle", ""))
	testkit.Eventually(t, func() error { return testkit.Refusal(c.scale(t, w, 7, metav1.DryRunAll), 422, "too steep") })

	c.mustCreate(t, object(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: default, name: pods}, spec: {hard: {pods: "2"}}}`))
	testkit.Eventually(t, func() error { return testkit.Refusal(c.scale(t, w, 3, metav1.DryRunAll), 403, "exceeded quota") })
	testkit.Must(t, c.scale(t, w, 2))
}

func TestOnlyAnInitializerScalesAPendingWorkload(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	w, optedIn := scalable("v1", ns), newClient(initialization.OptIn(shared.Admin()))
	w.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
	optedIn.mustCreate(t, w)
	grant(t, ns, "sally", `{verbs: [patch], apiGroups: [sample.vestibule.dev], resources: [workloads/scale]}`)
	sally := newClient(shared.User("sally"))
	testkit.Eventually(t, func() error {
		return testkit.Refusal(sally.scale(t, w, 2, metav1.DryRunAll), 403, "absent.example.com")
	})
	testkit.Must(t, testkit.Refusal(sally.scale(t, w, 2), 403, "absent.example.com"))

	testkit.Must(t, optedIn.scale(t, w, 2))
	w, err := optedIn.get(t, w)
	testkit.Must(t, err)
	if replicas, _, _ := unstructured.NestedInt64(w.Object, "spec", "replicas"); replicas != 2 || !initialization.IsPending(w) {
		t.Errorf("want a pending Workload with 2 replicas, got %v", w)
	}
}

func TestScaleIsPublished(t *testing.T) {
	resources, err := admin.Discovery().ServerResourcesForGroupVersion("sample.vestibule.dev/v1beta1")
	testkit.Must(t, err)
	if !slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool {
		return r.Name == "workloads/scale" && r.Group == "autoscaling" && r.Version == "v1" && r.Kind == "Scale"
	}) {
		t.Errorf("discovery has no autoscaling/v1 Scale: %v", resources.APIResources)
	}
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/sample.vestibule.dev/v1"} {
		body, err := admin.RESTClient().Get().AbsPath(path).DoRaw(t.Context())
		testkit.Must(t, err)
		if !strings.Contains(string(body), `"io.k8s.api.autoscaling.v1.ScaleSpec":`) {
			t.Errorf("%s does not define a Scale", path)
		}
	}
}
