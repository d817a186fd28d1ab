package guarded

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/vestibule/vestibule/internal/gate/rules"
	"github.com/vestibule/vestibule/internal/testkit"
)

func parse(t *testing.T, text string) document {
	t.Helper()
	d := document{}
	testkit.Must(t, yaml.Unmarshal([]byte("{"+text+"}"), &d))
	return d
}

func paths(t *testing.T, text string) (p rules.Paths) {
	t.Helper()
	testkit.Must(t, yaml.Unmarshal([]byte("{"+text+"}"), &p))
	return p
}

func TestGuardedBy(t *testing.T) {
	const whole = "apiVersion: v1, kind: K, metadata: {labels: {a: b}}, spec: {finalizers: [x], list: [{k: v}], none: null}, data: 1, status: {ok: true}"
	for name, test := range map[string]struct{ resource, fields, want string }{
		"the default":           {"pods", "", "spec: {finalizers: [x], list: [{k: v}], none: null}, data: 1"},
		"a namespace's default": {"namespaces", "", "spec: {list: [{k: v}], none: null}, data: 1"},
		"named fields":          {"namespaces", "spec.finalizers status.ok metadata.labels", "spec.finalizers: [x], status.ok: true, metadata.labels: {a: b}"},
		"null is not absent":    {"pods", "spec.none spec.absent", "spec.none: null"},
		"a path past a value":   {"pods", "data.x spec.list.k", ""},
	} {
		var fields [][]string
		for dotted := range strings.FieldsSeq(test.fields) {
			fields = append(fields, strings.Split(dotted, "."))
		}
		object := parse(t, whole)
		testkit.Equal(t, name, parse(t, test.want), guardedBy(fields, corev1.Resource(test.resource), object))
		testkit.Equal(t, "the object after "+name, parse(t, whole), object)
	}
}

// A wrong yes from these would let a write past its check.
func TestSame(t *testing.T) {
	pod := func(edit func(*corev1.Pod)) *corev1.Pod {
		p := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"a": "b"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Image: "web"}}, SecurityContext: &corev1.PodSecurityContext{RunAsUser: new(int64(1))}},
		}
		edit(p)
		return p
	}
	custom := func(p *corev1.Pod) runtime.Object {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(p)
		testkit.Must(t, err)
		return &unstructured.Unstructured{Object: fields}
	}
	all := []string{"metadata.labels.a", "spec", "spec.containers", "spec.securityContext.runAsUser", "status.phase"}
	for name, test := range map[string]struct {
		edit    func(*corev1.Pod)
		differs []string
	}{
		"nothing":          {func(*corev1.Pod) {}, nil},
		"a label":          {func(p *corev1.Pod) { p.Labels["a"] = "c" }, []string{"metadata.labels.a"}},
		"no labels":        {func(p *corev1.Pod) { p.Labels = nil }, []string{"metadata.labels.a"}},
		"the status":       {func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }, []string{"status.phase"}},
		"an item":          {func(p *corev1.Pod) { p.Spec.Containers[0].Image = "db" }, []string{"default", "spec", "spec.containers"}},
		"behind a pointer": {func(p *corev1.Pod) { *p.Spec.SecurityContext.RunAsUser = 0 }, []string{"default", "spec", "spec.securityContext.runAsUser"}},
		"a parent is gone": {func(p *corev1.Pod) { p.Spec.SecurityContext = nil }, []string{"default", "spec", "spec.securityContext.runAsUser"}},
		"a sibling":        {func(p *corev1.Pod) { p.Spec.SecurityContext.FSGroup = new(int64(1)) }, []string{"default", "spec"}},
	} {
		a, b := pod(func(*corev1.Pod) {}), pod(test.edit)
		for _, pair := range [][2]runtime.Object{{a, b}, {b, a}, {custom(a), custom(b)}, {custom(b), custom(a)}} {
			var differs []string
			if !SameContent(pair[0], pair[1]) {
				differs = append(differs, "default")
			}
			for _, dotted := range all {
				if !sameAt(pair[0], pair[1], strings.Split(dotted, ".")) {
					differs = append(differs, dotted)
				}
			}
			testkit.Equal(t, name, test.differs, differs)
		}
	}
}

func TestDiff(t *testing.T) {
	for name, test := range map[string]struct{ a, b, want string }{
		"the same":          {"a: {b: [1]}", "a: {b: [1]}", ""},
		"a value":           {"a: {b: 1, c: 1}", "a: {b: 2, c: 1}", "a: {b: {}}"},
		"a list is whole":   {"a: [{b: 1}]", "a: [{b: 2}]", "a: {}"},
		"added and removed": {"a: 1", "b: 1", "a: {}, b: {}"},
		"a new map":         {"", "a: {b: {c: 1}}", "a: {b: {c: {}}}"},
		"a new empty map":   {"", "a: {}", "a: {}"},
		"a removed map":     {"a: {b: 1}", "", "a: {}"},
		"a new null":        {"", "a: null", "a: {}"},
		"a removed null":    {"a: null", "", "a: {}"},
		"another type":      {"a: {b: 1}", "a: 1", "a: {}"},
	} {
		got := diff(parse(t, test.a), parse(t, test.b))
		testkit.Equal(t, name, paths(t, test.want), got)
		onto := parse(t, test.a)
		overlay(got, parse(t, test.b), onto)
		testkit.Equal(t, name+", laid over the first", parse(t, test.b), onto)
	}
}

func TestFirstCommon(t *testing.T) {
	for _, test := range []struct{ a, b, want string }{
		{"", "a: {}", ""},
		{"a: {b: {}}", "a: {c: {}}, b: {}", ""},
		{"a: {b: {}, c: {}, d: {}}", "a: {d: {}, c: {}}", "a.c"},
		{"a: {b: {c: {}}}", "a: {b: {}}", "a.b"},
	} {
		a, b := paths(t, test.a), paths(t, test.b)
		testkit.Equal(t, test.a+" and "+test.b, []string{test.want, test.want}, []string{firstCommon(a, b), firstCommon(b, a)})
	}
}

func TestInclude(t *testing.T) {
	for _, test := range []struct{ set, dotted, want string }{
		{"", "a.b", "a: {b: {}}"},
		{"a: {c: {}}", "a.b", "a: {b: {}, c: {}}"},
		{"a: {c: {}}", "a", "a: {}"},
		{"a: {}", "a.b", "a: {}"},
	} {
		set := paths(t, test.set)
		include(set, strings.Split(test.dotted, "."))
		testkit.Equal(t, test.set+" and "+test.dotted, paths(t, test.want), set)
	}
}

func TestRebase(t *testing.T) {
	for name, test := range map[string]struct {
		before, staged, live, want string
		unguarded                  bool
	}{
		"later writes stay": {
			before: "metadata: {generation: 1}, spec: {a: 1}", staged: "metadata: {generation: 2, labels: {x: a}}, spec: {a: 2}",
			live: "metadata: {generation: 1, labels: {z: b}}, spec: {a: 1}, status: {ok: true}", want: "metadata: {generation: 2, labels: {x: a, z: b}}, spec: {a: 2}, status: {ok: true}",
		},
		"a removal":             {before: "spec: {a: 1, b: 1}", staged: "spec: {a: 1}", live: "spec: {a: 1, b: 1, c: 1}", want: "spec: {a: 1, c: 1}"},
		"the change wins":       {before: "spec: {a: 1}", staged: "spec: {a: 2}", live: "spec: {a: 3}", want: "spec: {a: 2}"},
		"its parent is removed": {before: "spec: {a: 1}", staged: "spec: {a: 2}", live: "", want: "spec: {a: 2}"},
		"unguarded content is as it was staged": {
			before: "spec: {a: 1}", staged: "metadata: {labels: {x: a}}, spec: {a: 1}", unguarded: true,
			live: "spec: {a: 2, b: 2}, data: 1, status: {ok: true}", want: "metadata: {labels: {x: a}}, spec: {a: 1}, status: {ok: true}",
		},
	} {
		stored, err := json.Marshal(rules.Content{Paths: diff(parse(t, test.before), parse(t, test.staged)), Unguarded: test.unguarded})
		testkit.Must(t, err)
		var content rules.Content
		testkit.Must(t, json.Unmarshal(stored, &content))
		live := &unstructured.Unstructured{Object: parse(t, test.live)}
		Rebase(content, &unstructured.Unstructured{Object: parse(t, test.staged)}, live)
		testkit.Equal(t, name, parse(t, test.want), live.Object)
	}
}
