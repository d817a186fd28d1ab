package standalone_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	everyCreate = `{operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}`
	constraints = `matchConstraints: {resourceRules: [` + everyCreate + `]}`
)

// fields parses the inside of a flow mapping, and lays changes over it.
func fields(base, changes string) map[string]any {
	var merged, changed map[string]any
	for text, into := range map[string]*map[string]any{"{" + base + "}": &merged, " {" + changes + "}": &changed} {
		if err := yaml.Unmarshal([]byte(text), into); err != nil {
			panic(err)
		}
	}
	maps.Copy(merged, changed)
	return merged
}

func registration(kind, name, field string, value any) *unstructured.Unstructured {
	obj := object(`{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}}`, kind, name)
	obj.Object[field] = value
	return obj
}

// The following return a valid object, but for changes.

func validatingPolicy(name, changes string) *unstructured.Unstructured {
	return registration("ValidatingAdmissionPolicy", name, "spec", fields(constraints+`, validations: [{expression: "true"}]`, changes))
}

func validatingBinding(name, changes string) *unstructured.Unstructured {
	return registration("ValidatingAdmissionPolicyBinding", name, "spec", fields(`validationActions: [Deny], policyName: `+name, changes))
}

func mutatingPolicy(name, changes string) *unstructured.Unstructured {
	return registration("MutatingAdmissionPolicy", name, "spec", fields(constraints+`, reinvocationPolicy: Never, mutations: [{patchType: ApplyConfiguration,
 applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}"}}]`, changes))
}

func mutatingBinding(name, changes string) *unstructured.Unstructured {
	return registration("MutatingAdmissionPolicyBinding", name, "spec", fields(`policyName: `+name, changes))
}

// webhook has no rules unless changes gives it some, so by default it is never called.
func webhook(kind, changes string) *unstructured.Unstructured {
	return registration(kind+"WebhookConfiguration", "hook", "webhooks", []any{
		fields(`name: hook.example.com, clientConfig: {url: "https://127.0.0.1/"}, sideEffects: None, admissionReviewVersions: [v1]`, changes),
	})
}

func inNamespace(ns string) string {
	return fmt.Sprintf(`matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}, resourceRules: [
 {operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], scope: Namespaced}]}`, ns)
}

func TestMalformedAdmissionConfigurationIsRefused(t *testing.T) {
	type row struct {
		field string
		obj   *unstructured.Unstructured
	}
	rows := []row{
		{"spec.validations[0].expression", validatingPolicy("p", `validations: [{expression: "object.spec."}]`)},
		{"spec.validations[0].expression", validatingPolicy("p", `validations: [{expression: "'not a bool'"}]`)},
		{"spec.validations[0].expression", validatingPolicy("p", `validations: [{expression: "params.x == 1"}]`)},
		{"spec.validations[0].expression", validatingPolicy("p", `validations: [{expression: " "}]`)},
		{"spec.validations[0].messageExpression", validatingPolicy("p", `validations: [{expression: "true", messageExpression: "1"}]`)},
		{"spec.validations[0].reason", validatingPolicy("p", `validations: [{expression: "true", reason: Teapot}]`)},
		{"spec.validations", validatingPolicy("p", `validations: []`)},
		{"spec.variables[0].expression", validatingPolicy("p", `variables: [{name: a, expression: "variables.b"}, {name: b, expression: "1"}]`)},
		{"spec.auditAnnotations[0].valueExpression", validatingPolicy("p", `auditAnnotations: [{key: a, valueExpression: "1"}]`)},
		{"spec.validationActions", validatingBinding("p", `validationActions: []`)},
		{"spec.validationActions[0]", validatingBinding("p", `validationActions: [deny]`)},
		{"spec.mutations", mutatingPolicy("p", `mutations: []`)},
		{"spec.mutations[0]", mutatingPolicy("p", `mutations: [{patchType: JSONPatch}]`)},
		{"spec.mutations[0].jsonPatch.expression", mutatingPolicy("p", `mutations: [{patchType: JSONPatch, jsonPatch: {expression: "1"}}]`)},
		{"spec.reinvocationPolicy", mutatingPolicy("p", `reinvocationPolicy: Always`)},
		{"webhooks[0].reinvocationPolicy", webhook("Mutating", `reinvocationPolicy: Always`)},
	}
	const badSelector = `{matchExpressions: [{key: a, operator: Near}]}`
	for _, policy := range []func(string, string) *unstructured.Unstructured{validatingPolicy, mutatingPolicy} {
		testkit.Must(t, admin.try(t, policy("p", "")))
		rows = append(rows,
			row{"spec.matchConstraints.resourceRules", policy("p", `matchConstraints: null`)},
			row{"spec.matchConstraints.objectSelector", policy("p", `matchConstraints: {resourceRules: [`+everyCreate+`], objectSelector: `+badSelector+`}`)},
			row{"spec.failurePolicy", policy("p", `failurePolicy: Maybe`)},
			row{"spec.paramKind.apiVersion", policy("p", `paramKind: {apiVersion: a/b/c, kind: Widget}`)},
			row{"spec.matchConditions[0].expression", policy("p", `matchConditions: [{name: a, expression: "("}]`)},
		)
	}
	for _, binding := range []func(string, string) *unstructured.Unstructured{validatingBinding, mutatingBinding} {
		testkit.Must(t, admin.try(t, binding("p", "")))
		rows = append(rows,
			row{"spec.policyName", binding("p", `policyName: ""`)},
			row{"spec.paramRef", binding("p", `paramRef: {parameterNotFoundAction: Deny}`)},
			row{"spec.matchResources.namespaceSelector", binding("p", `matchResources: {namespaceSelector: `+badSelector+`}`)},
		)
	}
	for _, kind := range []string{"Mutating", "Validating"} {
		testkit.Must(t, admin.try(t, webhook(kind, "")))
		rows = append(rows,
			row{"webhooks[0].name", webhook(kind, `name: short`)},
			row{"webhooks[0].clientConfig", webhook(kind, `clientConfig: {}`)},
			row{"webhooks[0].clientConfig.url", webhook(kind, `clientConfig: {url: "http://127.0.0.1/"}`)},
			row{"webhooks[0].clientConfig.caBundle", webhook(kind, `clientConfig: {url: "https://127.0.0.1/", caBundle: bm90IFBFTQ==}`)},
			row{"webhooks[0].sideEffects", webhook(kind, `sideEffects: null`)},
			row{"webhooks[0].timeoutSeconds", webhook(kind, `timeoutSeconds: 31`)},
			row{"webhooks[0].admissionReviewVersions", webhook(kind, `admissionReviewVersions: [v2]`)},
			row{"webhooks[0].objectSelector", webhook(kind, `objectSelector: `+badSelector)},
			row{"webhooks[0].rules[0].operations", webhook(kind, `rules: [{operations: [create], apiGroups: [a], apiVersions: [v1], resources: [b]}]`)},
			row{"webhooks[0].matchConditions[0].expression", webhook(kind, `matchConditions: [{name: a, expression: "1"}]`)},
		)
	}
	for _, row := range rows {
		_, err := admin.create(t, row.obj)
		if err := testkit.Refusal(err, 422, row.field); err != nil {
			t.Errorf("%s: %v", row.obj.GetKind(), err)
		}
	}
	admin.mustCreate(t, configMap(admin.newNamespace(t), "unharmed"))
}

func TestValidatingPolicyWithParameters(t *testing.T) {
	ns := admin.newNamespace(t)
	install(t, object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: reserved}, data: {name: root}}`))
	install(t, validatingPolicy("reserved", `paramKind: {apiVersion: v1, kind: ConfigMap}, variables: [{name: name, expression: object.metadata.name}],
 validations: [{expression: "variables.name != params.data.name", messageExpression: "variables.name + ' is reserved'"}]`))
	install(t, validatingBinding("reserved", `paramRef: {namespace: default, name: reserved, parameterNotFoundAction: Deny}, `+inNamespace(ns)))

	testkit.Eventually(t, func() error { return testkit.Refusal(admin.try(t, configMap(ns, "root")), 422, "root is reserved") })
	testkit.Must(t, testkit.Refusal(admin.try(t, widget(ns, "root")), 422, "root is reserved"))
	testkit.Must(t, testkit.Refusal(admin.try(t, workload(ns, "root", "a:1")), 422, "root is reserved"))
	testkit.Must(t, admin.try(t, configMap(ns, "other")))
	testkit.Must(t, admin.try(t, configMap("default", "root")))
}

func TestMutatingPolicy(t *testing.T) {
	ns := admin.newNamespace(t)
	install(t, mutatingPolicy("label", ""))
	install(t, mutatingBinding("label", inNamespace(ns)))
	for _, obj := range []*unstructured.Unstructured{configMap(ns, "a"), widget(ns, "a"), workload(ns, "a", "a:1")} {
		testkit.Eventually(t, func() error {
			got, err := admin.create(t, obj, "All")
			if err != nil {
				return err
			}
			if diff := cmp.Diff(map[string]string{"seen": "yes"}, got.GetLabels()); diff != "" {
				return fmt.Errorf("labels of the %s (-want +got):\n%s", obj.GetKind(), diff)
			}
			return nil
		})
	}
}
