package standalone_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	readConfigMaps  = `{verbs: [get], apiGroups: [""], resources: [configmaps]}`
	writeConfigMaps = `{verbs: [create], apiGroups: [""], resources: [configmaps]}`
	manageRBAC      = `{verbs: [create, patch], apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings, clusterroles, clusterrolebindings]}`
)

// role is a ClusterRole if namespace is empty.
func role(namespace, name, rules string) *unstructured.Unstructured {
	return object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {namespace: %q, name: %q}, rules: [%s]}`, roleKind(namespace), namespace, name, rules)
}

func binding(namespace, user, kind, role string) *unstructured.Unstructured {
	return object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %sBinding, metadata: {namespace: %q, name: %q},
 roleRef: {kind: %s, name: %q}, subjects: [{kind: User, name: %q}]}`, roleKind(namespace), namespace, user+"-"+role, kind, role, user)
}

func roleKind(namespace string) string {
	if namespace == "" {
		return "ClusterRole"
	}
	return "Role"
}

func grant(t *testing.T, namespace, user, rules string) {
	t.Helper()
	name := "grant-" + rand.String(8)
	install(t, role(namespace, name, rules))
	install(t, binding(namespace, user, roleKind(namespace), name))
}

func whoami(t *testing.T, c client) (authenticationv1.UserInfo, error) {
	review, err := c.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}

func TestAnonymousSeesOnlyHealth(t *testing.T) {
	anonymous := withToken(shared.Admin(), "").RESTClient()
	for path, want := range map[string]int{
		"/healthz": 200, "/livez": 200, "/readyz": 200,
		"/": 401, "/version": 401, "/apis": 401, "/metrics": 401, "/debug/pprof/": 401, "/openapi/v2": 401, "/api/v1/namespaces": 401,
	} {
		var got int
		anonymous.Get().AbsPath(path).Do(t.Context()).StatusCode(&got)
		if got != want {
			t.Errorf("GET %s: got %d, want %d", path, got, want)
		}
	}
}

func TestImpersonation(t *testing.T) {
	config := shared.Admin()
	config.Impersonate = rest.ImpersonationConfig{UserName: "carol"}
	bobAsCarol := withToken(config, "bob-token")
	_, err := whoami(t, bobAsCarol)
	testkit.Must(t, testkit.Refusal(err, 403, `User "bob" cannot impersonate`))

	grant(t, "", "bob", `{verbs: [impersonate], apiGroups: [""], resources: [users], resourceNames: [carol]}`)
	testkit.Eventually(t, func() error {
		got, err := whoami(t, bobAsCarol)
		if diff := cmp.Diff(authenticationv1.UserInfo{Username: "carol", Groups: []string{"system:authenticated"}}, got); diff != "" {
			return fmt.Errorf("%w (-want +got):\n%s", err, diff)
		}
		return nil
	})
}

func TestRulesMatch(t *testing.T) {
	ns := admin.newNamespace(t)
	grant(t, ns, "dana", `{verbs: [get], apiGroups: [""], resources: [configmaps], resourceNames: [one]},
 {verbs: [update], apiGroups: ["*"], resources: ["*/status"]}, {verbs: ["*"], apiGroups: [example.com], resources: [widgets]}`)
	testkit.Eventually(t, func() error { return newClient(shared.User("dana")).try(t, widget(ns, "granted")) })
	type request = authorizationv1.ResourceAttributes
	for attributes, want := range map[request]bool{
		{Namespace: ns, Verb: "get", Resource: "configmaps", Name: "one"}:                         true,
		{Namespace: ns, Verb: "get", Resource: "configmaps", Name: "two"}:                         false,
		{Namespace: ns, Verb: "get", Resource: "configmaps"}:                                      false,
		{Namespace: ns, Verb: "delete", Resource: "configmaps", Name: "one"}:                      false,
		{Namespace: "default", Verb: "get", Resource: "configmaps", Name: "one"}:                  false,
		{Verb: "get", Resource: "configmaps", Name: "one"}:                                        false,
		{Namespace: ns, Verb: "update", Resource: "resourcequotas", Subresource: "status"}:        true,
		{Namespace: ns, Verb: "update", Resource: "resourcequotas"}:                               false,
		{Namespace: ns, Verb: "initialize", Group: "example.com", Resource: "widgets"}:            true,
		{Namespace: ns, Verb: "get", Group: "example.com", Resource: "widgets", Subresource: "x"}: false,
		{Namespace: ns, Verb: "get", Group: "example.org", Resource: "widgets"}:                   false,
	} {
		review, err := admin.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: "dana", ResourceAttributes: &attributes},
		}, metav1.CreateOptions{})
		testkit.Must(t, err)
		if got := review.Status.Allowed; got != want {
			t.Errorf("%+v: allowed is %v, want %v", attributes, got, want)
		}
	}
}

func TestEscalationIsRefused(t *testing.T) {
	ns := admin.newNamespace(t)
	install(t, role(ns, "writer", writeConfigMaps))
	grant(t, "", "erin", manageRBAC+","+readConfigMaps)
	erin := newClient(shared.User("erin"))
	testkit.Eventually(t, func() error { return erin.try(t, role(ns, "reader", readConfigMaps)) })
	reader := erin.mustCreate(t, role(ns, "reader", readConfigMaps))
	testkit.Eventually(t, func() error { return erin.try(t, binding(ns, "frank", "Role", "reader")) })

	const notHeld = `not currently held: create configmaps in API group ""`
	testkit.Must(t, testkit.Refusal(erin.try(t, role(ns, "more", writeConfigMaps)), 403, notHeld))
	testkit.Must(t, testkit.Refusal(erin.try(t, role("", "more", writeConfigMaps)), 403, notHeld))
	testkit.Must(t, testkit.Refusal(erin.try(t, binding(ns, "erin", "Role", "writer")), 403, notHeld))
	testkit.Must(t, testkit.Refusal(erin.try(t, binding("", "erin", "ClusterRole", "cluster-admin")), 403, "not currently held"))
	testkit.Must(t, testkit.Refusal(erin.try(t, binding(ns, "erin", "Role", "yet-to-come")), 403, "takes the verb bind"))
	testkit.Must(t, testkit.Refusal(erin.try(t, object(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: gather},
 aggregationRule: {clusterRoleSelectors: [{}]}}`)), 403, "not currently held"))
	_, err := erin.resource(reader).Patch(t.Context(), "reader", types.JSONPatchType, []byte(`[{"op": "add", "path": "/rules/0/verbs/-", "value": "create"}]`), metav1.PatchOptions{})
	testkit.Must(t, testkit.Refusal(err, 403, notHeld))
	_, err = erin.resource(reader).Apply(t.Context(), "applied", role(ns, "applied", writeConfigMaps), metav1.ApplyOptions{FieldManager: "test"})
	testkit.Must(t, testkit.Refusal(err, 403, notHeld))

	grant(t, ns, "erin", `{verbs: [escalate, bind], apiGroups: [rbac.authorization.k8s.io], resources: [roles]}`)
	testkit.Eventually(t, func() error { return erin.try(t, role(ns, "more", writeConfigMaps)) })
	testkit.Must(t, erin.try(t, binding(ns, "erin", "Role", "writer")))
	testkit.Must(t, testkit.Refusal(erin.try(t, role("", "more", writeConfigMaps)), 403, notHeld))
}

func TestClusterRolesAggregate(t *testing.T) {
	ns := admin.newNamespace(t)
	install(t, binding(ns, "gail", "ClusterRole", "admin"))
	gail := newClient(shared.User("gail"))
	testkit.Eventually(t, func() error { return gail.try(t, configMap(ns, "a")) })
	testkit.Must(t, testkit.Refusal(gail.try(t, widget(ns, "a")), 403, "cannot create"))

	widgets := role("", "edit-widgets", `{verbs: [create], apiGroups: [example.com], resources: [widgets]}`)
	widgets.SetLabels(map[string]string{"rbac.authorization.k8s.io/aggregate-to-edit": "true"})
	install(t, widgets)
	testkit.Eventually(t, func() error { return gail.try(t, widget(ns, "a")) })
	testkit.Must(t, admin.resource(widgets).Delete(t.Context(), widgets.GetName(), metav1.DeleteOptions{}))
	testkit.Eventually(t, func() error { return testkit.Refusal(gail.try(t, widget(ns, "a")), 403, "cannot create") })
}
