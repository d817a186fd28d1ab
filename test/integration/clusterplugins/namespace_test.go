package clusterplugins

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	mayEdit      = `{apiGroups: [""], resources: [configmaps], verbs: [get, create, update, patch, delete]}`
	stillWaiting = `is waiting for initializer "setup.example.com"`
)

// pendingNamespace returns a new namespace whose create is being held.
func pendingNamespace(t *testing.T) (admin client, name string, created <-chan error) {
	t.Parallel()
	admin, name = client{t, server.Admin()}, newName()
	return admin, name, admin.hold(gated(namespace(name)))
}

func TestOnlyItsInitializersWriteIntoAPendingNamespace(t *testing.T) {
	for name, permission := range map[string]string{
		"by verb":        `{apiGroups: [""], resources: [namespaces], verbs: [update, initialize]}`,
		"by subresource": `{apiGroups: [""], resources: [namespaces, namespaces/initialize], verbs: [update]}`,
	} {
		t.Run(name, func(t *testing.T) {
			admin, ns, created := pendingNamespace(t)
			user, initializer := grant(admin, mayEdit), grant(admin, mayEdit+", "+permission)
			settings, early := configMap(ns, "settings"), configMap(ns, "early")

			admin.ok(initializer.create(settings))
			admin.refused(user.create(early), 403, stillWaiting)
			admin.refused(user.patch(settings, `{"data": {"a": "b"}}`), 403, stillWaiting)
			admin.refused(user.delete(settings), 403, stillWaiting)
			visible, err := admin.of(namespace(ns)).List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + ns})
			if err != nil || len(visible.Items) > 0 {
				t.Errorf("a list shows %v, %v; want nothing", visible, err)
			}

			admin.ok(initializer.answer(namespace(ns), nil, nil))
			admin.ok(<-created)
			admin.ok(user.create(early))
		})
	}
}

func TestAnObjectInAPendingNamespaceCanBeInitialized(t *testing.T) {
	admin, ns, _ := pendingNamespace(t)
	initializer := grant(admin, mayEdit+`, {apiGroups: [""], resources: [configmaps], verbs: [initialize]}`)
	settings := gated(configMap(ns, "settings"))
	created := admin.hold(settings)
	admin.ok(initializer.answer(settings, nil, nil))
	admin.ok(<-created)
	admin.refused(initializer.delete(settings), 403, stillWaiting)
}

func TestPoliciesSelectAPendingNamespace(t *testing.T) {
	admin, ns, _ := pendingNamespace(t)
	policy := parse(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {
		matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
			resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]},
		validations: [{expression: "false", messageExpression: "'closed: ' + namespaceObject.metadata.name"}]}}`, ns)
	admin.ok(admin.create(policy))
	admin.ok(admin.create(parse(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s},
		spec: {policyName: %[1]s, validationActions: [Deny]}}`, ns)))
	testkit.Eventually(admin.T, func() error {
		return testkit.Refusal(admin.create(configMap(ns, "c"), metav1.DryRunAll), 422, "closed: "+ns)
	})
}

func TestANamespaceThatIsNeverRevealedTakesItsContent(t *testing.T) {
	for name, tc := range map[string]struct {
		end  func(client, *object) error
		code int32
	}{
		"rejected": {func(c client, ns *object) error { return c.answer(ns, nil, errors.New("unwanted")) }, 403},
		"deleted":  {client.delete, 409},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin, ns := client{t, server.Admin()}, gated(namespace(newName()))
			ns.SetFinalizers([]string{"example.com/never-seen"})
			created := admin.hold(ns)
			content := []*object{configMap(ns.GetName(), "visible"), gated(configMap(ns.GetName(), "pending")), workload(ns.GetName(), "w", "1")}
			for _, obj := range content {
				admin.ok(admin.optedIn().create(obj))
			}

			admin.ok(tc.end(admin, ns))
			admin.refused(<-created, tc.code, "")
			admin.awaitGone(ns)
			admin.ok(admin.create(namespace(ns.GetName())))
			for _, obj := range content {
				_, err := admin.get(obj)
				admin.refused(err, 404, "")
			}
			admin.ok(admin.create(content[0]))
		})
	}
}

func TestANamespaceThatTimesOutFreesItsName(t *testing.T) {
	t.Parallel()
	admin, ns := client{t, server.Admin()}, namespace(newName())
	ns.SetLabels(map[string]string{"gated": "briefly"})
	admin.refused(admin.create(ns), 504, "absent.example.com")
	admin.ok(admin.create(namespace(ns.GetName())))
}

func TestAPendingRoleBindingGrantsNothing(t *testing.T) {
	admin, ns := begin(t)
	binding := func(user string) *object {
		return parse(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: %s},
			roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: User, name: %[2]s}]}`, ns, user)
	}
	admin.ok(admin.optedIn().create(gated(binding("ann"))))
	admin.ok(admin.create(binding("bob")))
	testkit.Eventually(admin.T, func() error { return client{t, server.User("bob")}.create(configMap(ns, "b")) })
	admin.refused(client{t, server.User("ann")}.create(configMap(ns, "a")), 403, "cannot create")
}
