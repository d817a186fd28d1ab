package configuration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	onWorkloads = `rules: [{apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]`
	onAll       = `rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]`
)

var (
	workloads = schema.GroupVersionResource{Group: "sample.vestibule.dev", Version: "v1", Resource: "workloads"}
	objects   = admission.NewObjectInterfacesFromScheme(runtime.NewScheme())
)

// initializers writes the field of that name. Each item is the first segment of a name, and further fields.
func initializers(items ...string) string {
	text := "initializers:\n"
	for _, item := range items {
		name, fields, _ := strings.Cut(item, " ")
		text += fmt.Sprintf("- {name: %s.example.com, %s}\n", name, fields)
	}
	return text
}

func document(name string, items ...string) string {
	return "apiVersion: vestibule.dev/v1alpha1\nkind: InitializerConfiguration\nmetadata: {name: " + name + "}\n" + initializers(items...)
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func newStore(t testing.TB, o Options) *Store {
	t.Helper()
	o.Client = fake.NewClientset(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "prod", Labels: map[string]string{"tier": "prod"}}})
	o.Informers = informers.NewSharedInformerFactory(o.Client, 0)
	o.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	s, err := NewStore(o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func storeOf(t testing.TB, content string) *Store {
	return newStore(t, Options{Path: write(t, filepath.Join(t.TempDir(), "config"), content)})
}

func run(t *testing.T, s *Store) *Store {
	done := make(chan struct{})
	go func() { s.Run(t.Context()); close(done) }()
	t.Cleanup(func() { <-done })
	return s
}

func create(resource schema.GroupVersionResource, namespace string) admission.Attributes {
	kind := resource.GroupVersion().WithKind("Thing")
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetName("web")
	object.SetLabels(map[string]string{"app": "web"})
	return admission.NewAttributesRecord(object, nil, kind, namespace, "web", resource, "", admission.Create, &metav1.CreateOptions{}, false, &user.DefaultInfo{Name: "alice", Groups: []string{user.AllAuthenticated}})
}

func names(steps []initialization.Step) string {
	var short []string
	for _, step := range steps {
		short = append(short, strings.TrimSuffix(step.Name, ".example.com"))
	}
	return strings.Join(short, ",")
}

// gates returns a check that a workload gets exactly these steps.
func gates(t *testing.T, s *Store, want string) func() error {
	return func() error {
		steps, err := s.Match(t.Context(), create(workloads, "prod"), objects, true)
		if err == nil && names(steps) != want {
			return fmt.Errorf("got steps %q, want %q", names(steps), want)
		}
		return err
	}
}

func TestMatch(t *testing.T) {
	condition := func(expression string) string {
		return fmt.Sprintf("%s, matchConditions: [{name: c, expression: %q}]", onWorkloads, expression)
	}
	scoped := func(scope string) string {
		return `rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [workloads, namespaces], scope: ` + scope + `}]`
	}
	many := func(n int) (items []string) {
		for i := range n {
			items = append(items, fmt.Sprintf("n%d %s", i, onWorkloads))
		}
		return items
	}
	for name, c := range map[string]struct {
		items    []string
		request  admission.Attributes
		unstored bool
		want     string
		refusal  string
	}{
		"list order":         {items: []string{"b " + onWorkloads, "a " + onAll}, want: "b,a"},
		"a name counts once": {items: []string{"a " + onWorkloads, "b " + onWorkloads, "a " + onAll}, want: "a,b"},
		"another version":    {items: []string{"a " + onWorkloads}, request: create(workloads.GroupResource().WithVersion("v2"), "prod"), want: "a"},
		"another resource":   {items: []string{"a " + onWorkloads}, request: create(workloads.GroupVersion().WithResource("jobs"), "prod")},
		"another group":      {items: []string{"a " + onWorkloads}, request: create(corev1.SchemeGroupVersion.WithResource("workloads"), "prod")},
		"a subresource": {items: []string{"a " + onAll}, request: admission.NewAttributesRecord(
			nil, nil, schema.GroupVersionKind{}, "prod", "web", workloads, "eviction", admission.Create, nil, false, nil)},
		"namespaced scope":              {items: []string{"a " + scoped("Cluster"), "b " + scoped("Namespaced")}, want: "b"},
		"a namespace is cluster-scoped": {items: []string{"a " + scoped("Cluster"), "b " + scoped("Namespaced")}, request: create(corev1.SchemeGroupVersion.WithResource("namespaces"), "web"), want: "a"},
		"object selector": {want: "a", items: []string{
			"a objectSelector: {matchLabels: {app: web}}, " + onAll, "b objectSelector: {matchLabels: {app: db}}, " + onAll}},
		"namespace selector": {want: "b,c", items: []string{
			"a namespaceSelector: {matchLabels: {tier: dev}}, " + onAll, "b namespaceSelector: {matchLabels: {tier: prod}}, " + onAll, "c namespaceSelector: {}, " + onAll}},
		"conditions": {want: "a,c", items: []string{
			"a " + condition("object.metadata.name == 'web'"), "b " + condition("request.userInfo.username == 'bob'"),
			"c " + condition("authorizer.requestResource.check('get').allowed()")}},
		"a failing condition":           {items: []string{"a " + condition("object.spec.size > 1")}, refusal: `initializer "a.example.com" of InitializerConfiguration "c"`},
		"a failing condition, ignored":  {items: []string{"a failurePolicy: Ignore, " + condition("object.spec.size > 1"), "b " + onAll}, want: "a,b"},
		"a failing condition elsewhere": {items: []string{"a " + condition("object.spec.size > 1")}, request: create(workloads.GroupVersion().WithResource("jobs"), "prod")},
		"too many steps":                {items: many(initialization.MaxSteps + 1), refusal: "more than 32 initializers"},
		"unstored, by wildcard":         {items: []string{"a " + onAll}, unstored: true},
		"unstored, by name":             {items: []string{"a " + onWorkloads}, unstored: true, refusal: "does not store it"},
	} {
		t.Run(name, func(t *testing.T) {
			if c.request == nil {
				c.request = create(workloads, "prod")
			}
			steps, err := storeOf(t, document("c", c.items...)).Match(t.Context(), c.request, objects, !c.unstored)
			if c.refusal != "" {
				if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), c.refusal) {
					t.Fatalf("got %v, want a 403 with %q", err, c.refusal)
				}
			} else if err != nil || names(steps) != c.want {
				t.Fatalf("got %q, %v; want %q", names(steps), err, c.want)
			}
		})
	}
}

func TestWildcardsLeaveAWayOut(t *testing.T) {
	s := storeOf(t, document("c", "a "+onAll))
	for resource, want := range map[string]string{
		"namespaces":                                               "",
		"resourcequotas":                                           "",
		"rolebindings.rbac.authorization.k8s.io":                   "",
		"customresourcedefinitions.apiextensions.k8s.io":           "",
		"validatingadmissionpolicies.admissionregistration.k8s.io": "",
		"initializerconfigurations.vestibule.dev":                  "",
		"configmaps":                     "a",
		"namespaces.example.com":         "a",
		"workloads.sample.vestibule.dev": "a",
	} {
		steps, err := s.Match(t.Context(), create(schema.ParseGroupResource(resource).WithVersion("v1"), ""), objects, true)
		if err != nil || names(steps) != want {
			t.Errorf("%s: got %q, %v; want %q", resource, names(steps), err, want)
		}
	}
}

func TestConditionsSeeTheVersionOfTheirRule(t *testing.T) {
	// Two types stand in for two versions of one kind, with a field that was renamed.
	scheme, beta := runtime.NewScheme(), workloads.GroupResource().WithVersion("v1beta1")
	scheme.AddKnownTypeWithName(workloads.GroupVersion().WithKind("Workload"), &corev1.Secret{})
	scheme.AddKnownTypeWithName(beta.GroupVersion().WithKind("Workload"), &corev1.ConfigMap{})
	testkit.Must(t, scheme.AddConversionFunc(&corev1.ConfigMap{}, &corev1.Secret{}, func(in, out any, _ conversion.Scope) error {
		out.(*corev1.Secret).StringData = in.(*corev1.ConfigMap).Data
		return nil
	}))
	kinds := runtime.NewEquivalentResourceRegistry()
	kinds.RegisterKindFor(workloads, "", workloads.GroupVersion().WithKind("Workload"))
	o := &admission.RuntimeObjectInterfaces{ObjectCreater: scheme, ObjectConvertor: scheme, EquivalentResourceMapper: kinds}
	a := admission.NewAttributesRecord(&corev1.ConfigMap{Data: map[string]string{"k": "v"}}, nil,
		beta.GroupVersion().WithKind("Workload"), "prod", "web", beta, "", admission.Create, nil, false, nil)

	s := storeOf(t, document("c", "a matchConditions: [{name: c, expression: has(object.stringData)}], "+onWorkloads))
	if steps, err := s.Match(t.Context(), a, o, true); err != nil || names(steps) != "a" {
		t.Fatalf("got %q, %v; want a", names(steps), err)
	}
}

func imposed(name, resource string) v1alpha1.Initializer {
	return v1alpha1.Initializer{Name: name, Rules: []admissionregistrationv1.Rule{{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}}}}
}

func TestInvalidImposedInitializer(t *testing.T) {
	if _, err := NewStore(Options{Imposed: []v1alpha1.Initializer{imposed("scan", "workloads")}}); err == nil || !strings.Contains(err.Error(), "three or more segments") {
		t.Fatalf("got %v", err)
	}
}

// crowded returns a store with n initializers, each for a resource of its own.
func crowded(t testing.TB, n int) *Store {
	var o Options
	for i := range n {
		o.Imposed = append(o.Imposed, imposed(fmt.Sprintf("n%d.example.com", i), fmt.Sprintf("things%d", i)))
	}
	return newStore(t, o)
}

func TestUngatedCreateAllocatesNothing(t *testing.T) {
	s, a := crowded(t, 1000), create(workloads, "prod")
	if n := testing.AllocsPerRun(100, func() { _, _ = s.Match(t.Context(), a, objects, true) }); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, resource := range []string{"ungated", "things0"} {
		for _, n := range []int{1, 1000} {
			b.Run(fmt.Sprintf("resource=%s/initializers=%d", resource, n), func(b *testing.B) {
				s, a, ctx := crowded(b, n), create(workloads.GroupVersion().WithResource(resource), "prod"), b.Context()
				b.ReportAllocs()
				for b.Loop() {
					if _, err := s.Match(ctx, a, objects, true); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
