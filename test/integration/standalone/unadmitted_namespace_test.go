package standalone_test

import (
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

// newPendingNamespace returns a namespace that waits for an initializer that never comes.
func newPendingNamespace(t *testing.T) (optedIn client, ns *unstructured.Unstructured) {
	t.Helper()
	optedIn, ns = newClient(initialization.OptIn(shared.Admin())), object(`{apiVersion: v1, kind: Namespace, metadata: {generateName: unadmitted-}}`)
	ns.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
	return optedIn, optedIn.mustCreate(t, ns)
}

// forbid installs a policy that refuses the deletion of a namespace's config maps, and one more operation there.
func forbid(t *testing.T, content *unstructured.Unstructured, operation, resource string) {
	t.Helper()
	ns := content.GetNamespace()
	install(t, validatingPolicy(ns, fmt.Sprintf(`matchConstraints: {resourceRules: [
 {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]},
 {operations: [%s], apiGroups: [""], apiVersions: [v1], resources: [%s]}]},
 validations: [{expression: "!has(request.namespace) || request.namespace != '%s'", message: it stays}]`, operation, resource, ns)))
	install(t, validatingBinding(ns, ""))
	testkit.Eventually(t, func() error {
		return testkit.Refusal(admin.resource(content).Delete(t.Context(), content.GetName(), metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}), 422, "it stays")
	})
}

func TestNoPolicyKeepsANamespaceThatWasNeverAdmitted(t *testing.T) {
	t.Parallel()
	optedIn, ns := newPendingNamespace(t)
	content := admin.mustCreate(t, configMap(ns.GetName(), "kept"))
	forbid(t, content, "UPDATE", "namespaces/finalize, namespaces/status")

	testkit.Must(t, initialization.Reject(ns, "absent.example.com", errors.New("unwanted")))
	_, err := optedIn.resource(ns).Update(t.Context(), ns, metav1.UpdateOptions{})
	testkit.Must(t, err)
	optedIn.awaitGone(t, ns)
	admin.awaitGone(t, content)
}

func TestAPolicyKeepsTheContentOfAnAdmittedNamespace(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	content := admin.mustCreate(t, configMap(ns, "kept"))
	forbid(t, content, "UPDATE", "configmaps")

	deleteNamespace(t, admin, ns)
	testkit.Eventually(t, func() error {
		got, err := admin.CoreV1().Namespaces().Get(t.Context(), ns, metav1.GetOptions{})
		testkit.Must(t, err)
		if len(got.Status.Conditions) == 0 {
			return errors.New("the namespace does not say what it waits for")
		}
		return nil
	})
	_, err := admin.get(t, content)
	testkit.Must(t, err)
}

func TestAControllerFinalizesTheContentOfANamespaceThatWasNeverAdmitted(t *testing.T) {
	t.Parallel()
	optedIn, ns := newPendingNamespace(t)
	content, name := configMap(ns.GetName(), "finalized"), "controller-of-"+ns.GetName()
	content.SetFinalizers([]string{"example.com/keep"})
	admin.mustCreate(t, content)
	grant(t, "", name, `{verbs: [patch], apiGroups: [""], resources: [configmaps]}`)
	patch := func(body string) error {
		_, err := newClient(shared.User(name)).resource(content).Patch(t.Context(), content.GetName(), types.MergePatchType, []byte(body), metav1.PatchOptions{})
		return err
	}
	const letGo = `{"metadata": {"finalizers": null}}`
	testkit.Eventually(t, func() error { return testkit.Refusal(patch(letGo), 403, "is waiting for initializer") })

	deleteNamespace(t, admin, ns.GetName())
	testkit.Must(t, testkit.Refusal(patch(`{"data": {"a": "b"}}`), 403, "is being deleted"))
	testkit.Eventually(t, func() error { return patch(letGo) })
	optedIn.awaitGone(t, ns)
}
