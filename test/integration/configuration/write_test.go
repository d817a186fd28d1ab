package configuration

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

const brokenCondition = `matchConditions: [{name: big, expression: "object.spec.replicas >"}]`

func TestInvalidConfigurationIsRefused(t *testing.T) {
	t.Parallel()
	client := configurations(shared.Admin())
	create(t, oneStep(t, "edited", "nowhere.example.com", "things", ""))
	for field, fault := range map[string]string{
		"initializers[0].matchConditions[0].expression": brokenCondition,
		"initializers[0].matchConditions[1].expression": `failurePolicy: Ignore, matchConditions: [{name: a, expression: "true"}, {name: b, expression: "1 + 1"}]`,
		"initializers[0].objectSelector.matchLabels":    `objectSelector: {matchLabels: {"not a key": x}}`,
	} {
		object := oneStep(t, "edited", "nowhere.example.com", "things", fault)
		_, updateErr := client.Apply(t.Context(), "edited", object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		object.SetName("refused")
		_, dryRunErr := client.Create(t.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		_, createErr := client.Create(t.Context(), object, metav1.CreateOptions{})
		for _, err := range []error{updateErr, dryRunErr, createErr} {
			if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), field) {
				t.Errorf("got %v, want a 422 for %s", err, field)
			}
		}
	}
}

func TestMisspeltResource(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ groups, resources, want string }{
		"singular":    {`""`, "limitrange", `resource "limitrange" is not found in apiGroups [""] (did you mean limitranges?)`},
		"wrong-group": {"storage.k8s", "storageclasses", "did you mean storageclasses.storage.k8s.io?"},
		"wildcard":    {"storage.k8s", `"*"`, `resource "*" is not found in apiGroups ["storage.k8s"]`},
		"unstored":    {"authentication.k8s.io", "selfsubjectreviews", `resource "selfsubjectreviews" is not found`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got := create(t, oneStep(t, name, c.groups, c.resources, "")); !strings.Contains(got, c.want) {
				t.Errorf("got the warnings %q, want %q", got, c.want)
			}
			shows(t, name, "False", "ResourceNotFound", "Unknown", "<none>")
		})
	}
}

func TestStepThatNobodyWatchesFor(t *testing.T) {
	t.Parallel()
	watch := func(client kubernetes.Interface, selector string) error {
		watcher, err := client.CoreV1().LimitRanges("").Watch(t.Context(), metav1.ListOptions{LabelSelector: selector})
		if err == nil {
			watcher.Stop()
		}
		return err
	}
	admin := kubernetes.NewForConfigOrDie(shared.Admin())
	if err := watch(kubernetes.NewForConfigOrDie(shared.User("alice")), initialization.Label+"=late.example.com"); !apierrors.IsForbidden(err) {
		t.Fatalf("got %v, want a 403", err)
	}
	testkit.Must(t, watch(admin, initialization.Label))
	testkit.Must(t, watch(admin, initialization.Label+" in (early.example.com, other.example.com)"))

	if got := create(t, oneStep(t, "early", `""`, "limitranges", "")); got != "" {
		t.Errorf("got the warnings %q, want none", got)
	}
	if got, want := create(t, oneStep(t, "late", `""`, "limitranges", "")), `"late.example.com": nobody has watched`; !strings.Contains(got, want) {
		t.Errorf("got the warnings %q, want %q", got, want)
	}
	shows(t, "early", "True", "InForce", "True", "limitranges")
	shows(t, "late", "True", "InForce", "False", "limitranges")
	testkit.Must(t, watch(admin, initialization.Label+"=late.example.com"))
	shows(t, "late", "True", "InForce", "True", "limitranges")

	_, err := configurations(shared.Admin()).Patch(t.Context(), "late", types.JSONPatchType,
		[]byte(`[{"op": "add", "path": "/initializers/0/rules/0/scope", "value": "Cluster"}]`), metav1.PatchOptions{})
	testkit.Must(t, err)
	shows(t, "late", "False", "ResourceNotFound", "Unknown", "<none>")
}

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

const widgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`

func TestStatusFollowsADefinition(t *testing.T) {
	t.Parallel()
	create(t, oneStep(t, "widgets", "example.com", "widgets", ""))
	shows(t, "widgets", "False", "ResourceNotFound", "Unknown", "<none>")
	client := dynamic.NewForConfigOrDie(shared.Admin()).Resource(definitions)
	_, err := client.Create(t.Context(), parse(t, widgets), metav1.CreateOptions{})
	testkit.Must(t, err)
	shows(t, "widgets", "True", "InForce", "False", "widgets.example.com")
	testkit.Must(t, client.Delete(t.Context(), "widgets.example.com", metav1.DeleteOptions{}))
	shows(t, "widgets", "False", "ResourceNotFound", "Unknown", "<none>")
}
