package standalone_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/internal/testkit"
)

// A policy can print its parameters, so writing its spec or a binding's takes the right to read them.
func TestParametersMustBeReadable(t *testing.T) {
	const (
		writePolicies = `{verbs: ["*"], apiGroups: [admissionregistration.k8s.io], resources: ["*"]}`
		configMaps    = `paramKind: {apiVersion: v1, kind: ConfigMap}`
		widgets       = `paramKind: {apiVersion: example.com/v1, kind: Widget}`
	)
	ns := admin.newNamespace(t)
	grant(t, ns, "author", `{verbs: [get], apiGroups: [""], resources: [configmaps], resourceNames: [open]}`)
	grant(t, "", "author", writePolicies+`, {verbs: [get], apiGroups: [example.com], resources: [widgets]}`)
	author := newClient(shared.User("author"))
	ref := func(target string) string { return `paramRef: {parameterNotFoundAction: Allow, ` + target + `}` }
	open, closed := ref(`name: open, namespace: `+ns), ref(`name: closed, namespace: `+ns)

	for _, kind := range []struct {
		policy, binding func(name, changes string) *unstructured.Unstructured
	}{{validatingPolicy, validatingBinding}, {mutatingPolicy, mutatingBinding}} {
		t.Run(kind.policy("p", "").GetKind(), func(t *testing.T) {
			policy := install(t, kind.policy("params", configMaps+`, matchConstraints: {resourceRules: [
 {operations: [CREATE], apiGroups: [unserved.example.com], apiVersions: [v1], resources: [a]}]}`))
			testkit.Eventually(t, func() error { return author.try(t, kind.policy("p", widgets)) })
			testkit.Eventually(t, func() error { return author.try(t, kind.binding("params", open)) })

			testkit.Must(t, testkit.Refusal(author.try(t, kind.policy("p", configMaps)), 422, "spec.paramKind: Forbidden"))
			testkit.Must(t, testkit.Refusal(author.try(t, kind.policy("p", `paramKind: {apiVersion: example.com/v1, kind: Later}`)), 422, "spec.paramKind: Forbidden"))
			for _, binding := range []*unstructured.Unstructured{
				kind.binding("params", closed),
				kind.binding("params", ref(`name: open`)),
				kind.binding("params", ref(`selector: {}, namespace: `+ns)),
				kind.binding("yet-to-come", open),
			} {
				testkit.Must(t, testkit.Refusal(author.try(t, binding), 422, "spec.paramRef: Forbidden"))
			}

			patch := func(obj *unstructured.Unstructured, body string) error {
				_, err := author.resource(obj).Patch(t.Context(), obj.GetName(), types.MergePatchType, []byte(body), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
				return err
			}
			binding := install(t, kind.binding("params", closed))
			testkit.Must(t, patch(policy, `{"metadata": {"labels": {"a": "b"}}}`))
			testkit.Must(t, patch(binding, `{"metadata": {"labels": {"a": "b"}}}`))
			for _, spec := range []string{`{"paramKind": {"kind": "LimitRange"}}`, `{"variables": [{"name": "a", "expression": "params"}]}`} {
				testkit.Must(t, testkit.Refusal(patch(policy, `{"spec": `+spec+`}`), 422, "spec.paramKind: Forbidden"))
			}
			for _, spec := range []string{`{"paramRef": {"name": "other"}}`, `{"policyName": "other"}`, `{"matchResources": {}}`} {
				testkit.Must(t, testkit.Refusal(patch(binding, `{"spec": `+spec+`}`), 422, "spec.paramRef: Forbidden"))
			}
		})
	}
}
