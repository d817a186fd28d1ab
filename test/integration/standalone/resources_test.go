package standalone_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/vestibule/vestibule/internal/testkit"
)

func TestInvalidObjectsAreRefused(t *testing.T) {
	const in = `metadata: {namespace: default, name: a}`
	for field, obj := range map[string]*unstructured.Unstructured{
		"metadata.name":                          namespace("has.dot"),
		"data[a b]":                              object(`{apiVersion: v1, kind: ConfigMap, %s, data: {a b: c}}`, in),
		"data: Too long":                         object(`{apiVersion: v1, kind: ConfigMap, %s, data: {a: %s}}`, in, strings.Repeat("x", 1<<20+1)),
		"spec.hard[cpu]":                         object(`{apiVersion: v1, kind: ResourceQuota, %s, spec: {hard: {cpu: -1}}}`, in),
		"spec.limits[0].min[cpu]":                object(`{apiVersion: v1, kind: LimitRange, %s, spec: {limits: [{type: Pod, min: {cpu: 2}, max: {cpu: 1}}]}}`, in),
		"provisioner":                            object(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: a}}`),
		"rules[0].verbs":                         role("default", "a", `{apiGroups: [""], resources: [configmaps]}`),
		"roleRef.kind":                           binding("", "a", "Role", "b"),
		"spec.size":                              object(`{apiVersion: example.com/v1, kind: Widget, %s, spec: {size: 0}}`, in),
		"spec.template.spec.containers[0].image": workload("default", "a", ""),
		"the server itself serves this group":    definition(t, "sample.vestibule.dev"),
	} {
		if err := testkit.Refusal(admin.try(t, obj), 422, field); err != nil {
			t.Errorf("%s: %v", obj.GetKind(), err)
		}
	}
}

func TestImmutableFields(t *testing.T) {
	ns := admin.newNamespace(t)
	for patch, obj := range map[string]*unstructured.Unstructured{
		`{"data": {"a": "b"}}`:       object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: a}, immutable: true}`, ns),
		`{"roleRef": {"name": "b"}}`: binding(ns, "a", "Role", "a"),
		`{"spec": {"class": "b"}}`:   workload(ns, "a", "a:1"),
	} {
		admin.mustCreate(t, obj)
		_, err := admin.resource(obj).Patch(t.Context(), obj.GetName(), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		testkit.Must(t, testkit.Refusal(err, 422, "immutable"))
	}
}

func TestWorkloadVersionsAndStatus(t *testing.T) {
	beta := workload(admin.newNamespace(t), "a", "a:1")
	beta.SetAPIVersion("sample.vestibule.dev/v1beta1")
	_, err := admin.resource(beta).Update(t.Context(), beta, metav1.UpdateOptions{})
	testkit.Must(t, err)

	workloads := admin.resource(workload(beta.GetNamespace(), "", ""))
	patch := func(replicas int, subresource ...string) []any {
		body := fmt.Appendf(nil, `{"spec": {"replicas": %d}, "status": {"replicas": %[1]d}}`, replicas)
		got, err := workloads.Patch(t.Context(), "a", types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
		testkit.Must(t, err)
		spec, _, _ := unstructured.NestedInt64(got.Object, "spec", "replicas")
		status, _, _ := unstructured.NestedInt64(got.Object, "status", "replicas")
		return []any{got.GetAPIVersion(), got.GetGeneration(), spec, status}
	}
	want := [][]any{{"sample.vestibule.dev/v1", int64(1), int64(1), int64(2)}, {"sample.vestibule.dev/v1", int64(2), int64(3), int64(2)}}
	if diff := cmp.Diff(want, [][]any{patch(2, "status"), patch(3)}); diff != "" {
		t.Errorf("version, generation, and replicas in spec and status (-want +got):\n%s", diff)
	}
}

func TestProtobufOnlyForTypesThatHaveIt(t *testing.T) {
	for path, want := range map[string]string{
		"/api/v1/configmaps":                      "application/vnd.kubernetes.protobuf",
		"/apis/sample.vestibule.dev/v1/workloads": "application/json",
	} {
		var got string
		testkit.Must(t, admin.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/vnd.kubernetes.protobuf,application/json").Do(t.Context()).ContentType(&got).Error())
		if got != want {
			t.Errorf("%s is served as %s, want %s", path, got, want)
		}
	}
}

func TestLimitRangeDefaults(t *testing.T) {
	ns := admin.newNamespace(t)
	admin.mustCreate(t, object(`{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s, name: a}, spec: {limits: [{type: Container, max: {cpu: 2}}]}}`, ns))
	got, err := admin.CoreV1().LimitRanges(ns).Get(t.Context(), "a", metav1.GetOptions{})
	testkit.Must(t, err)
	limit := got.Spec.Limits[0]
	if diff := cmp.Diff(corev1.LimitRangeItem{Type: limit.Type, Max: limit.Max, Default: limit.Max, DefaultRequest: limit.Max}, limit); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestVersionCanBeParsed(t *testing.T) {
	info, err := admin.ServerVersion()
	testkit.Must(t, err)
	parsed, err := version.ParseSemantic(info.GitVersion)
	testkit.Must(t, err)
	if got := fmt.Sprint(parsed.Minor()); got != info.Minor {
		t.Errorf("%s does not have the minor version %s", info.GitVersion, info.Minor)
	}
}

// definition returns the CRD of widgets, in another group.
func definition(t *testing.T, group string) *unstructured.Unstructured {
	manifest, err := os.ReadFile("testdata/crds/widgets.yaml")
	testkit.Must(t, err)
	return object("%s", bytes.ReplaceAll(manifest, []byte("example.com"), []byte(group)))
}

func TestDiscoveryFollowsDefinitions(t *testing.T) {
	const group = "transient.example.org"
	awaitListed := func(want bool) {
		t.Helper()
		for _, document := range [][2]string{
			{"/apis", "application/json"},
			{"/apis", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"},
			{"/openapi/v2", "application/json"},
			{"/openapi/v3", "application/json"},
		} {
			testkit.Eventually(t, func() error {
				body, err := admin.RESTClient().Get().AbsPath(document[0]).SetHeader("Accept", document[1]).DoRaw(t.Context())
				testkit.Must(t, err)
				has := func(name string) bool { return bytes.Contains(body, []byte(name)) }
				if got := []bool{has(group), has("sample.vestibule.dev"), has("rbac.authorization.k8s.io")}; !slices.Equal(got, []bool{want, true, true}) {
					return fmt.Errorf("%s: lists the custom, sample and RBAC groups: %v", document, got)
				}
				return nil
			})
		}
	}
	crd := install(t, definition(t, group))
	awaitListed(true)
	testkit.Must(t, admin.resource(crd).Delete(t.Context(), crd.GetName(), metav1.DeleteOptions{}))
	awaitListed(false)
}
