package initializers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestCreateWaitsForChecks(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE, scan+", subjects: [{kind: User, name: carol}]")
		create := c.hold("two, labels: {vestibule.dev/staged: 'true'}, annotations: {vestibule.dev/checked: '{\"forged.example.com\":{}}'}")
		c.waitsFor("two", initialization.ChecksStep)
		testkit.Equal(t, "the list", []string{"one"}, c.alice.get(c.path()).names())
		testkit.Equal(t, "the check's list", []string{"two"}, c.bob.get(c.path()+"?labelSelector="+initialization.CheckLabelPrefix+scan).names())
		review := c.review("two", scan)
		testkit.Equal(t, "the review", "CREATE by alice", string(review.Operation)+" by "+review.UserInfo.Username+string(review.OldObject.Raw))
		testkit.Equal(t, "the reviewed labels", nil, response{t: t, body: review.Object.Raw}.object().GetLabels())

		c.pass(c.bob, "two", approval).want(http.StatusCreated)
		c.waitsFor("two", initialization.ChecksStep)
		c.pass(c.carol, "two", scan).want(http.StatusCreated)
		created := create.want(http.StatusCreated).object()
		testkit.Equal(t, "the labels", nil, created.GetLabels())
		records, err := initialization.ReadRecords(created)
		testkit.Must(t, err)
		testkit.Equal(t, "the records", []string{approval, scan}, slices.Sorted(maps.Keys(records)))
		testkit.Equal(t, "the record", initialization.Record{Requester: "alice", By: []string{"carol"}, Message: "fine"}, c.record("two", scan))
	})
}

func TestChecksSeeWhatInitializersMade(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE)
		c.configure(c.namespace, stepA)
		create := c.hold("two")
		c.finish(c.ivy, "two", setSpec("replicas", int64(7)), func(obj *unstructured.Unstructured) {
			obj.SetFinalizers([]string{initialization.CleanupFinalizerPrefix + stepA, "example.com/other"})
		}).want(http.StatusOK)
		c.waitsFor("two", initialization.ChecksStep)
		testkit.Equal(t, "the reviewed replicas", 7, replicasOf(response{t: t, body: c.review("two", approval).Object.Raw}.object()))

		var mutations atomic.Int32
		c.hook(hook{mutate: func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
			// A write is first tried on the watch cache's copy, which may still be at the initializer's step.
			if old, err := meta.Accessor(a.GetOldObject()); a.GetSubresource() == "" && (err != nil || old.GetLabels()[initialization.Label] != stepA) {
				mutations.Add(1)
			}
			return nil
		}})
		for _, editor := range []client{c.ivy, c.admin} {
			editor.merge(c.path("two"), replicas(8)).want(http.StatusForbidden, "nothing may edit")
			editor.merge(c.path("two", "scale"), replicas(8)).want(http.StatusForbidden, "nothing may edit")
			c.answer(editor, "two", list()).want(http.StatusForbidden, "only the server")
		}
		c.ivy.merge(c.path("two"), fmt.Sprintf(`{"metadata":{"finalizers":[%q]}}`, initialization.CleanupFinalizerPrefix+stepA)).want(http.StatusOK)
		c.pass(c.bob, "two", approval).want(http.StatusCreated)
		created := create.want(http.StatusCreated).object()
		testkit.Equal(t, "the replicas", 7, replicasOf(created))
		testkit.Equal(t, "the finalizers", nil, created.GetFinalizers())
		testkit.Equal(t, "calls of a mutator", 0, mutations.Load())
	})
}

func TestNobodySkipsACheck(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.admin.post(c.path()+optIn, c.manifest(claim("two"))).want(http.StatusAccepted)
	c.waitsFor("two", initialization.ChecksStep)
	c.admin.post(c.path()+optIn, c.manifest(claim("three", stepA))).want(http.StatusAccepted)
	c.finish(c.admin, "three").want(http.StatusOK)
	c.waitsFor("three", initialization.ChecksStep)
	c.admin.post(c.path(), c.manifest(claim("four", initialization.ChecksStep))).want(http.StatusUnprocessableEntity, "server's own")
	c.admin.do(http.MethodPatch, c.path("five")+optIn+"&fieldManager=admin", applyPatch, encode(t, c.manifest("five"))).want(http.StatusAccepted)
	c.waitsFor("five", initialization.ChecksStep)
}

func TestCheckedCreateFails(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	create := c.hold("two")
	c.refuse(c.bob, "two", approval).want(http.StatusCreated)
	create.want(http.StatusForbidden, "too many").because(initialization.CauseCheckRejected)
	c.awaitGone("two")
	c.awaitEvent("two", "Rejected", "too many")

	create = c.hold("two")
	c.hook(hook{validate: func(context.Context, admission.Attributes, metav1.Object) error {
		return apierrors.NewBadRequest("not today")
	}})
	c.pass(c.bob, "two", approval).want(http.StatusCreated)
	create.want(http.StatusBadRequest, "not today").because(initialization.CauseDenied)
	c.hook(hook{})

	c.check(bySRE + ", timeoutSeconds: 1")
	c.alice.post(c.path(), c.manifest("two")).want(http.StatusGatewayTimeout, approval).because(initialization.CauseCheckTimedOut)
	c.check(bySRE + ", timeoutSeconds: 1, failurePolicy: Ignore")
	if warnings := c.alice.post(c.path(), c.manifest("'', generateName: two-")).want(http.StatusCreated).warnings(); !strings.Contains(warnings, approval) {
		t.Errorf("the warnings do not name the skipped check: %q", warnings)
	}
}

func TestCheckThatIsAddedMeanwhileHoldsTheReveal(t *testing.T) {
	c := newChecked(t, widgets, bySRE)
	create := c.hold("two")
	c.check(bySRE, scan+", subjects: [{kind: User, name: carol}]")
	c.pass(c.bob, "two", approval).want(http.StatusCreated)
	testkit.Until(t, "the new check opens", func() bool { return c.bob.get(c.reviewPath("two", scan)).code == http.StatusOK })
	c.pass(c.carol, "two", scan).want(http.StatusCreated)
	create.want(http.StatusCreated)
}

func TestNamespaceHasItsOwnReview(t *testing.T) {
	t.Parallel()
	admin := newClient(t, shared.Admin())
	admin.post(configurations, parse(t, `{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: checked-namespaces}, checks: [{name: `+
		bySRE+`, rules: [{apiGroups: [""], apiVersions: [v1], resources: [namespaces]}], objectSelector: {matchLabels: {checked: "yes"}}}]}`)).want(http.StatusCreated)
	admin.post("/api/v1/namespaces"+optIn, parse(t, "{apiVersion: v1, kind: Namespace, metadata: {name: checked, labels: {checked: 'yes'}}}")).want(http.StatusAccepted)
	var review admissionv1.AdmissionReview
	testkit.Must(t, json.Unmarshal(admin.get("/api/v1/namespaces/checked/admissionreview").want(http.StatusOK).body, &review))
	newClient(t, shared.User("alice")).get("/api/v1/namespaces/checked/admissionreview").want(http.StatusForbidden, "namespaces/admissionreview")
	admin.get("/api/v1/namespaces/default/namespaces/checked/admissionreview").want(http.StatusNotFound)
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Result: &metav1.Status{Message: "a test"}}
	admin.do(http.MethodPost, "/api/v1/namespaces/checked/admissionreview?override=true", jsonType, encode(t, review)).want(http.StatusCreated)
	testkit.Until(t, "it is revealed", func() bool { return admin.get("/api/v1/namespaces/checked").code == http.StatusOK })
	admin.delete("/api/v1/namespaces/checked").want(http.StatusOK)
	testkit.Until(t, "it is gone", func() bool { return admin.get("/api/v1/namespaces/checked").code == http.StatusNotFound })
}
