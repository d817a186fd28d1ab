// Package policies_test tests CEL policies whose parameters come, go and change.
package policies_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// definition is a CRD, given its kind and plural.
const definition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

var server *vestibuletest.Server

func TestMain(m *testing.M) {
	var err error
	server, err = vestibuletest.New(vestibuletest.Config{CRDs: fstest.MapFS{"bans.yaml": {Data: fmt.Appendf(nil, definition, "Ban", "bans")}}})
	code := 1
	if err == nil {
		code = m.Run()
		err = server.Stop()
	}
	if err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

// install creates an object, and returns a function that deletes it. So does the end of the test.
func install(t *testing.T, format string, args ...any) (remove func()) {
	t.Helper()
	obj := &unstructured.Unstructured{}
	testkit.Must(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), obj))
	resource, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	client := dynamic.NewForConfigOrDie(server.Admin()).Resource(resource).Namespace(obj.GetNamespace())
	testkit.Eventually(t, func() error {
		_, err := client.Create(t.Context(), obj, metav1.CreateOptions{})
		return err
	})
	remove = func() {
		if err := client.Delete(context.WithoutCancel(t.Context()), obj.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			testkit.Must(t, err)
		}
	}
	t.Cleanup(remove)
	return remove
}

// A policy has the same name as its binding and its parameters. It applies to config maps that have that name as the label "policy".
type policy struct {
	name, apiVersion, kind string
	mutating, ignore       bool
}

// install makes a policy that refuses the name in its parameters' data, or one that puts that name in a label.
func (p policy) install(t *testing.T) {
	t.Helper()
	kind, failure := "Validating", "Fail"
	rule := `validations: [{expression: "object.metadata.name != params.data.name", message: the name is banned}]`
	if p.mutating {
		kind = "Mutating"
		rule = `reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels/name', value: params.data.name}]"}}]`
	}
	if p.ignore {
		failure = "Ignore"
	}
	install(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: %[1]sAdmissionPolicy, metadata: {name: %[2]s}, spec: {
  paramKind: {apiVersion: %[3]s, kind: %[4]s}, failurePolicy: %[5]s, %[6]s,
  matchConstraints: {objectSelector: {matchLabels: {policy: %[2]s}}, resourceRules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}}}`,
		kind, p.name, p.apiVersion, p.kind, failure, rule)
}

func (p policy) bind(t *testing.T) (unbind func()) {
	t.Helper()
	kind, actions := "Validating", "validationActions: [Deny],"
	if p.mutating {
		kind, actions = "Mutating", ""
	}
	return install(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: %[1]sAdmissionPolicyBinding, metadata: {name: %[2]s}, spec: {
  %[3]s policyName: %[2]s, paramRef: {name: %[2]s, parameterNotFoundAction: Deny}}}`, kind, p.name, actions)
}

func (p policy) setParameters(t *testing.T, name string) {
	t.Helper()
	install(t, `{apiVersion: %s, kind: %s, metadata: {namespace: default, name: %s}, data: {name: %s}}`, p.apiVersion, p.kind, p.name, name)
}

func (p policy) subject(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"policy": p.name}}}
}

// try is a dry run that is not retried.
func (p policy) try(t *testing.T, name string) (*corev1.ConfigMap, error) {
	got := &corev1.ConfigMap{}
	return got, corev1client.NewForConfigOrDie(server.Admin()).RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("configmaps").
		Param("dryRun", metav1.DryRunAll).Body(p.subject(name)).MaxRetries(0).Do(t.Context()).Into(got)
}

// uses returns a check that the policy acts on parameters with that name.
func (p policy) uses(t *testing.T, name string) func() error {
	return func() error {
		got, err := p.try(t, name)
		if !p.mutating {
			return testkit.Refusal(err, 422, "the name is banned")
		}
		if err == nil && got.Labels["name"] != name {
			return fmt.Errorf("the labels are %v, want the name %s", got.Labels, name)
		}
		return err
	}
}

func (p policy) refuses(t *testing.T, code int32, text string) func() error {
	return func() error {
		_, err := p.try(t, "any")
		return testkit.Refusal(err, code, text)
	}
}

// configMaps sees pending objects, and its creates return at once.
func configMaps() corev1client.ConfigMapInterface {
	return corev1client.NewForConfigOrDie(initialization.OptIn(server.Admin())).ConfigMaps(metav1.NamespaceDefault)
}
