package standalone_test

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/util/feature"
	featuregatetesting "k8s.io/component-base/featuregate/testing"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// test/e2e/differential has the rules that a cluster shares: several owners, cycles and scopes.

// ownedBy makes obj a dependent that blocks its owner's deletion.
func ownedBy(owner, obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	return obj
}

// neverStored gives an object a UID that none has.
func neverStored(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj.SetUID("00000000-0000-0000-0000-000000000000")
	return obj
}

func leftPending(obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com"}]}`})
	return obj
}

func (c client) cascade(t *testing.T, obj *unstructured.Unstructured, policy metav1.DeletionPropagation) {
	t.Helper()
	testkit.Must(t, c.resource(obj).Delete(t.Context(), obj.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy}))
}

// keeps checks that objects are still there once the collector has deleted garbage that is newer.
func (c client) keeps(t *testing.T, objects ...*unstructured.Unstructured) {
	t.Helper()
	garbage := ownedBy(neverStored(configMap("", "never")), object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, generateName: garbage-}}`))
	c.awaitGone(t, c.mustCreate(t, garbage))
	for _, obj := range objects {
		_, err := c.get(t, obj)
		testkit.Must(t, err)
	}
}

func (c client) keepsOrphaned(t *testing.T, obj *unstructured.Unstructured) {
	t.Helper()
	got, err := c.get(t, obj)
	testkit.Must(t, err)
	testkit.Equal(t, "the owners", nil, got.GetOwnerReferences())
}

// This test is not parallel, since a feature gate is the whole process's.
func TestCollectionWhateverServesWatches(t *testing.T) {
	for _, watchList := range []bool{true, false} {
		for _, cached := range []bool{true, false} {
			t.Run(fmt.Sprintf("WatchList %t, watch cache %t", watchList, cached), func(t *testing.T) {
				featuregatetesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.WatchList, watchList)
				c := newClient(vestibuletest.Start(t, vestibuletest.Config{Args: []string{fmt.Sprint("--watch-cache=", cached)}}).Admin())
				owner := c.mustCreate(t, configMap("default", "owner"))
				dependent := c.mustCreate(t, ownedBy(owner, configMap("default", "dependent")))
				c.cascade(t, owner, metav1.DeletePropagationBackground)
				c.awaitGone(t, dependent)
			})
		}
	}
}

func TestCascadingDeletion(t *testing.T) {
	t.Parallel()
	all := newClient(initialization.OptIn(shared.Admin()))
	kinds := []func(namespace, name string) *unstructured.Unstructured{
		configMap, widget,
		func(ns, name string) *unstructured.Unstructured { return workload(ns, name, "a:1") },
		func(ns, name string) *unstructured.Unstructured { return leftPending(widget(ns, name)) },
	}
	for i, name := range []string{"ConfigMap", "Widget", "Workload", "pending Widget"} {
		family := func(t *testing.T, finalizers ...string) (owner, child, grandchild *unstructured.Unstructured) {
			ns := admin.newNamespace(t)
			owner = all.mustCreate(t, kinds[i](ns, "owner"))
			child = all.mustCreate(t, ownedBy(owner, kinds[(i+1)%len(kinds)](ns, "child")))
			grandchild = ownedBy(child, configMap(ns, "grandchild"))
			grandchild.SetFinalizers(finalizers)
			return owner, child, all.mustCreate(t, grandchild)
		}
		t.Run(name+" in the background", func(t *testing.T) {
			owner, child, grandchild := family(t)
			all.keeps(t, child, grandchild)
			all.cascade(t, owner, metav1.DeletePropagationBackground)
			all.awaitGone(t, child)
			all.awaitGone(t, grandchild)
		})
		t.Run(name+" in the foreground", func(t *testing.T) {
			owner, child, grandchild := family(t, "example.com/keep")
			all.keeps(t, grandchild)
			all.cascade(t, owner, metav1.DeletePropagationForeground)
			testkit.Until(t, "the grandchild is being deleted", func() bool {
				got, err := all.get(t, grandchild)
				testkit.Must(t, err)
				return got.GetDeletionTimestamp() != nil
			})
			all.keeps(t, owner, child)
			dropFinalizers(t, grandchild)
			all.awaitGone(t, owner)
			_, err := all.get(t, child)
			testkit.Must(t, testkit.Refusal(err, 404, "not found"))
		})
		t.Run(name+" orphaning", func(t *testing.T) {
			owner, child, grandchild := family(t)
			all.cascade(t, owner, metav1.DeletePropagationOrphan)
			all.awaitGone(t, owner)
			all.keeps(t, grandchild)
			all.keepsOrphaned(t, child)
		})
	}
}

func TestAnOwnerThatIsNeverAdmittedLosesItsDependents(t *testing.T) {
	t.Parallel()
	all, ns := newClient(initialization.OptIn(shared.Admin())), admin.newNamespace(t)
	install(t, object(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: %s}, initializers: [{name: %[1]s.example.com,
 timeoutSeconds: 1, objectSelector: {matchLabels: {gate: %[1]s}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`, ns))
	var expiring *unstructured.Unstructured
	testkit.Until(t, "the configuration is in force", func() bool {
		expiring = all.mustCreate(t, object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, generateName: expiring-, labels: {gate: %[1]s}}}`, ns))
		return initialization.IsPending(expiring)
	})
	admin.awaitGone(t, admin.mustCreate(t, ownedBy(expiring, configMap(ns, "of-expiring"))))

	rejected, revealed := all.mustCreate(t, leftPending(widget(ns, "rejected"))), all.mustCreate(t, leftPending(widget(ns, "revealed")))
	lost, kept := admin.mustCreate(t, ownedBy(rejected, configMap(ns, "lost"))), admin.mustCreate(t, ownedBy(revealed, configMap(ns, "kept")))
	admin.keeps(t, lost, kept)
	testkit.Must(t, initialization.Complete(revealed, "absent.example.com"))
	testkit.Must(t, initialization.Reject(rejected, "absent.example.com", errors.New("unwanted")))
	for _, answer := range []*unstructured.Unstructured{revealed, rejected} {
		_, err := all.resource(answer).Update(t.Context(), answer, metav1.UpdateOptions{})
		testkit.Must(t, err)
	}
	admin.awaitGone(t, lost)
	admin.keeps(t, kept)
}

func TestAPendingOwnerThatWasCreatedToOrphanDoesSo(t *testing.T) {
	t.Parallel()
	all, ns := newClient(initialization.OptIn(shared.Admin())), admin.newNamespace(t)
	owner := leftPending(widget(ns, "owner"))
	owner.SetFinalizers([]string{metav1.FinalizerOrphanDependents})
	owner = all.mustCreate(t, owner)
	dependent := admin.mustCreate(t, ownedBy(owner, configMap(ns, "dependent")))
	all.cascade(t, owner, metav1.DeletePropagationOrphan)
	all.awaitGone(t, owner)
	admin.keepsOrphaned(t, dependent)
}

func TestANamespaceOrphansItsDependents(t *testing.T) {
	t.Parallel()
	ns := admin.mustCreate(t, object(`{apiVersion: v1, kind: Namespace, metadata: {generateName: owner-}}`))
	dependent := install(t, ownedBy(ns, configMap(admin.newNamespace(t), "dependent")))
	admin.cascade(t, ns, metav1.DeletePropagationOrphan)
	admin.awaitGone(t, ns)
	admin.keepsOrphaned(t, dependent)
}

// It has its own server, since a resource that cannot be read holds up the deletion of every namespace.
func TestOwnersWhoseCRDComesAndGoes(t *testing.T) {
	t.Parallel()
	c := newClient(vestibuletest.Start(t, vestibuletest.Config{}).Admin())
	const version = `{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}`
	crd := object(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.example.com},
 spec: {group: example.com, scope: Namespaced, names: {plural: gadgets, kind: Gadget}, versions: [`+version+`, `+version+`]}}`, "v1", true, "v2", false)
	change := func(patch string) {
		t.Helper()
		_, err := c.resource(crd).Patch(t.Context(), crd.GetName(), types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		testkit.Must(t, err)
	}
	serve := func(served bool) {
		t.Helper()
		change(fmt.Sprintf(`[{"op": "replace", "path": "/spec/versions/0/served", "value": %t}, {"op": "replace", "path": "/spec/versions/1/served", "value": %[1]t}]`, served))
	}
	gadget := func(name string) *unstructured.Unstructured {
		return object(`{apiVersion: example.com/v1, kind: Gadget, metadata: {namespace: default, name: %s}}`, name)
	}

	t.Log("An owner of a kind that is not served may exist.")
	early := c.mustCreate(t, ownedBy(neverStored(gadget("never")), configMap("default", "early")))
	c.keeps(t, early)
	c.mustCreate(t, crd)
	c.awaitGone(t, early)

	owner := c.mustCreate(t, gadget("owner"))
	dependent := c.mustCreate(t, ownedBy(owner, configMap("default", "dependent")))
	serve(false)
	c.awaitGone(t, owner)
	late := c.mustCreate(t, ownedBy(neverStored(gadget("never")), configMap("default", "late")))
	c.keeps(t, dependent, late)
	serve(true)
	c.awaitGone(t, late)

	t.Log("So may one that cannot be read, and it may be a dependent too.")
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	change(fmt.Sprintf(`[{"op": "replace", "path": "/spec/versions/0/served", "value": false},
 {"op": "replace", "path": "/spec/versions/0/storage", "value": false}, {"op": "replace", "path": "/spec/versions/1/storage", "value": true},
 {"op": "add", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"url": %q}}}}]`, untrusted.URL))
	testkit.Eventually(t, func() error {
		err := c.RESTClient().Get().AbsPath("/apis/example.com/v2/namespaces/default/gadgets/owner").Do(t.Context()).Error()
		return testkit.Refusal(err, 500, "conversion webhook")
	})
	earlier := c.mustCreate(t, ownedBy(neverStored(gadget("owner")), configMap("default", "of-an-earlier-owner")))
	orphaning := c.mustCreate(t, configMap("default", "orphaning"))
	c.cascade(t, orphaning, metav1.DeletePropagationOrphan)
	waiting := c.mustCreate(t, configMap("default", "waiting"))
	c.cascade(t, waiting, metav1.DeletePropagationForeground)
	c.awaitGone(t, waiting)
	c.keeps(t, dependent, earlier, orphaning)
	change(`[{"op": "replace", "path": "/spec/conversion", "value": {"strategy": "None"}}]`)
	c.awaitGone(t, earlier)
	c.awaitGone(t, orphaning)

	t.Log("An owner that is deleted with its CRD loses its dependents.")
	c.keeps(t, dependent)
	c.cascade(t, crd, metav1.DeletePropagationBackground)
	c.awaitGone(t, dependent)
}

func TestWhatLosesItsOwnerWhileTheCollectorIsOffIsKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start := func(args ...string) (*vestibuletest.Server, client) {
		s := vestibuletest.Start(t, vestibuletest.Config{DataDir: dir, Args: args})
		return s, newClient(s.Admin())
	}
	s, c := start()
	owner := c.mustCreate(t, configMap("default", "owner"))
	dependent := c.mustCreate(t, ownedBy(owner, configMap("default", "dependent")))
	c.keeps(t, dependent)
	testkit.Must(t, s.Stop())

	s, c = start("--enable-garbage-collector=false")
	c.cascade(t, owner, metav1.DeletePropagationOrphan)
	_, err := c.get(t, owner)
	testkit.Must(t, testkit.Refusal(err, 404, "not found"))
	testkit.Must(t, s.Stop())

	_, c = start()
	c.keeps(t, dependent)
}
