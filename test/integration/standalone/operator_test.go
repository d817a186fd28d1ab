package standalone_test

import (
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

func secret(namespace, name, secretType string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: Secret, metadata: {namespace: %q, name: %q}, type: %s, stringData: {a: b}}`, namespace, name, secretType)
}

func lease(namespace, name string) *unstructured.Unstructured {
	return object(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %q, name: %q}, spec: {holderIdentity: a}}`, namespace, name)
}

func coreEvent(namespace, name string) *unstructured.Unstructured {
	return object(`{apiVersion: v1, kind: Event, metadata: {namespace: %q, name: %q}, involvedObject: {namespace: %[1]q}, message: seen}`, namespace, name)
}

func groupEvent(namespace, name string) *unstructured.Unstructured {
	return object(`{apiVersion: events.k8s.io/v1, kind: Event, metadata: {namespace: %q, name: %q}, regarding: {namespace: %[1]q}, note: seen,
 eventTime: "2020-01-01T00:00:00.000000Z", reportingController: eye, reportingInstance: left, type: Normal, action: Look, reason: Seen}`, namespace, name)
}

func TestApplyQuotaAndNamespaceDeletion(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	admin.mustCreate(t, object(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: a},
 spec: {hard: {secrets: 1, count/serviceaccounts: 1, count/leases.coordination.k8s.io: 1, count/events: 1}}}`, ns))
	var stored []*unstructured.Unstructured
	for _, obj := range []*unstructured.Unstructured{secret(ns, "a", "Opaque"), account(ns, "a"), lease(ns, "a"), groupEvent(ns, "a")} {
		apply := func() error {
			_, err := admin.resource(obj).Apply(t.Context(), "a", obj, metav1.ApplyOptions{FieldManager: "test"})
			return err
		}
		testkit.Eventually(t, apply) // A quota refuses creates until it has been counted.
		obj.SetLabels(map[string]string{"a": "b"})
		testkit.Must(t, apply())
		second := obj.DeepCopy()
		second.SetName("b")
		testkit.Eventually(t, func() error { return testkit.Refusal(admin.try(t, second), 403, "exceeded quota") })
		stored = append(stored, obj)
	}
	deleteNamespace(t, admin, ns)
	admin.awaitGone(t, namespace(ns))
	for _, obj := range stored {
		_, err := admin.get(t, obj)
		testkit.Must(t, testkit.Refusal(err, 404, ""))
	}
}

func TestBothGroupsServeTheSameEvents(t *testing.T) {
	t.Parallel()
	ns := admin.newNamespace(t)
	config := shared.Admin()
	config.ContentType = "application/vnd.kubernetes.protobuf"
	c := newClient(config)
	fromCore, err := c.CoreV1().Events(ns).Watch(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	defer fromCore.Stop()
	fromGroup, err := c.EventsV1().Events(ns).Watch(t.Context(), metav1.ListOptions{FieldSelector: "regarding.namespace=" + ns})
	testkit.Must(t, err)
	defer fromGroup.Stop()

	for _, obj := range []*unstructured.Unstructured{coreEvent(ns, "old"), groupEvent(ns, "new")} {
		uid := admin.mustCreate(t, obj).GetUID()
		asCore, asGroup := testkit.Receive(t, fromCore.ResultChan()).Object.(*corev1.Event), testkit.Receive(t, fromGroup.ResultChan()).Object.(*eventsv1.Event)
		testkit.Equal(t, "UIDs", []types.UID{uid, uid}, []types.UID{asCore.UID, asGroup.UID})
		testkit.Equal(t, "texts", []string{"seen", "seen"}, []string{asCore.Message, asGroup.Note})
	}
	// This is how the newer recorder reports that an event has happened again.
	_, err = c.EventsV1().Events(ns).Patch(t.Context(), "new", types.StrategicMergePatchType,
		[]byte(`{"series": {"count": 2, "lastObservedTime": "2020-01-02T00:00:00.000000Z"}}`), metav1.PatchOptions{})
	testkit.Must(t, err)
	testkit.Equal(t, "the count", 2, testkit.Receive(t, fromCore.ResultChan()).Object.(*corev1.Event).Series.Count)
}

func TestAPolicyForEventsCoversBothGroups(t *testing.T) {
	t.Parallel()
	for group, text := range map[string]string{"": "message", eventsv1.GroupName: "note"} {
		ns := admin.newNamespace(t)
		install(t, validatingPolicy(ns, fmt.Sprintf(`matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [%q], apiVersions: [v1], resources: [events]}]},
 validations: [{expression: "request.namespace != '%s' || object.%s != 'seen'", message: unwanted}]`, group, ns, text)))
		install(t, validatingBinding(ns, ""))
		for _, obj := range []*unstructured.Unstructured{coreEvent(ns, "a"), groupEvent(ns, "a")} {
			testkit.Eventually(t, func() error { return testkit.Refusal(admin.try(t, obj), 422, "unwanted") })
		}
	}
}

func TestWildcardsSpareRecordsAndLocks(t *testing.T) {
	t.Parallel()
	const helmType, helmName = "helm.sh/release.v1", "sh.helm.release.v1.app.v1"
	for resources, want := range map[string][]bool{
		`"*"`:                     {true, true, true, true, false, false, false, false},
		"secrets, leases, events": {false, true, true, true, true, true, true, true},
	} {
		ns, optedIn := admin.newNamespace(t), newClient(initialization.OptIn(shared.Admin()))
		install(t, object(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: %s}, initializers: [{name: %[1]s.example.com,
 namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%s]}]}]}`, ns, resources))
		var got []bool
		for _, obj := range []*unstructured.Unstructured{
			account(ns, "a"), secret(ns, "a", "Opaque"), secret(ns, "password", helmType), secret(ns, "sh.helm.release.v1.other.v1", "Opaque"),
			secret(ns, helmName, helmType), lease(ns, "a"), coreEvent(ns, "a"), groupEvent(ns, "b"),
		} {
			got = append(got, initialization.IsPending(optedIn.mustCreate(t, obj)))
		}
		testkit.Equal(t, "what is pending under a rule for "+resources, want, got)
	}
}

func (c client) allows(t *testing.T, namespace, user, request string) bool {
	t.Helper()
	verb, path, _ := strings.Cut(request, " ")
	name, subresource, _ := strings.Cut(path, "/")
	resource := schema.ParseGroupResource(name)
	review, err := c.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               user,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: resource.Group, Resource: resource.Resource, Subresource: subresource},
	}}, metav1.CreateOptions{})
	testkit.Must(t, err)
	return review.Status.Allowed
}

func TestBuiltInRoles(t *testing.T) {
	t.Parallel()
	ns, roles := admin.newNamespace(t), []string{"view", "edit", "admin"}
	for _, name := range roles {
		admin.mustCreate(t, binding(ns, name, "ClusterRole", name))
	}
	want := map[string]string{
		"list serviceaccounts": "view edit admin", "watch events.events.k8s.io": "view edit admin", "list workloads.sample.vestibule.dev": "view edit admin",
		"get secrets": "edit admin", "create secrets": "edit admin", "create serviceaccounts/token": "edit admin", "impersonate serviceaccounts": "edit admin",
		"get leases.coordination.k8s.io": "edit admin", "update leases.coordination.k8s.io": "edit admin", "patch events.events.k8s.io": "edit admin",
		"create workloads.sample.vestibule.dev": "edit admin", "patch workloads.sample.vestibule.dev/scale": "edit admin",
		"initialize workloads.sample.vestibule.dev": "", "update workloads.sample.vestibule.dev/status": "", "initialize secrets": "",
	}
	testkit.Eventually(t, func() error {
		for request, holders := range want {
			for _, name := range roles {
				if got := admin.allows(t, ns, name, request); got != strings.Contains(holders, name) {
					return fmt.Errorf("%s may %s: %t", name, request, got)
				}
			}
		}
		return nil
	})
}

func TestAStartAddsRulesPastABrokenWebhook(t *testing.T) {
	t.Parallel()
	s := vestibuletest.Start(t, vestibuletest.Config{})
	c := newClient(s.Admin())
	c.mustCreate(t, binding("default", "ed", "ClusterRole", "edit"))
	mayRead := func() bool { return c.allows(t, "default", "ed", "get secrets") }
	testkit.Until(t, "edit has its rules", mayRead)
	_, err := c.RbacV1().ClusterRoles().Patch(t.Context(), "system:aggregate-to-edit", types.MergePatchType, []byte(`{"rules": null}`), metav1.PatchOptions{})
	testkit.Must(t, err)
	testkit.Must(t, c.RbacV1().ClusterRoles().Delete(t.Context(), "system:auth-delegator", metav1.DeleteOptions{}))
	testkit.Until(t, "edit has lost its rules", func() bool { return !mayRead() })
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	c.mustCreate(t, webhook("Validating", `clientConfig: {url: "`+untrusted.URL+`"}, rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]`))

	testkit.Must(t, s.Restart())
	testkit.Until(t, "edit has its rules again", mayRead)
	_, err = c.RbacV1().ClusterRoles().Get(t.Context(), "system:auth-delegator", metav1.GetOptions{})
	testkit.Must(t, err)
}

func TestADefinitionInABuiltInGroupKeepsItsObjects(t *testing.T) {
	t.Parallel()
	var (
		files       = fstest.MapFS{}
		definitions []*unstructured.Unstructured
		objects     []*unstructured.Unstructured
	)
	for group, kind := range map[string]string{"coordination.k8s.io": "Lease", "events.k8s.io": "Event"} {
		manifest := fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: %[3]ss.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}},
 spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]ss},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, strings.ToLower(kind))
		files[kind+".yaml"], definitions = &fstest.MapFile{Data: []byte(manifest)}, append(definitions, object("%s", manifest))
		objects = append(objects, object(`{apiVersion: %s/v1, kind: %s, metadata: {namespace: default, name: a}, spec: {leaseDurationSeconds: long}}`, group, kind))
	}
	s := vestibuletest.Start(t, vestibuletest.Config{CRDs: files})
	c := newClient(s.Admin())
	for i, obj := range objects {
		objects[i] = c.mustCreate(t, obj)
	}

	clear(files) // Only etcd tells the next start of the definitions.
	widgets, err := os.ReadFile("testdata/crds/widgets.yaml")
	testkit.Must(t, err)
	files["widgets.yaml"] = &fstest.MapFile{Data: widgets}
	testkit.Must(t, s.Restart())
	for i, want := range objects {
		got, err := c.get(t, want)
		testkit.Must(t, err)
		testkit.Equal(t, "the object", want, got)
		testkit.Must(t, c.resource(definitions[i]).Delete(t.Context(), definitions[i].GetName(), metav1.DeleteOptions{}))
		c.awaitGone(t, definitions[i])
	}

	testkit.Must(t, s.Restart())
	c.mustCreate(t, lease("default", "a"))
	c.mustCreate(t, groupEvent("default", "a"))
	testkit.Must(t, testkit.Refusal(c.try(t, definitions[0]), 422, "the server itself serves this group"))
}
