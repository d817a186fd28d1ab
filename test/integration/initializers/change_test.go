package initializers_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestPatchWaitsForApproval(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE)
		before := c.read("one")
		patch := c.patch(replicas(2))

		live := c.read("one")
		c.hasReplicas(1)
		testkit.Equal(t, "the labels", map[string]string{initialization.Staged: "true", initialization.CheckLabelPrefix + approval: "true"}, live.GetLabels())
		testkit.Equal(t, "the generation", before.GetGeneration(), live.GetGeneration())
		testkit.Equal(t, "the managed fields", before.GetManagedFields(), live.GetManagedFields())
		review := c.review("one", approval)
		testkit.Equal(t, "the review", "UPDATE by alice from 1 to 2", fmt.Sprintf("%s by %s from %d to %d", review.Operation, review.UserInfo.Username,
			replicasOf(response{t: t, body: review.OldObject.Raw}.object()), replicasOf(response{t: t, body: review.Object.Raw}.object())))

		c.pass(c.bob, "one", approval).want(http.StatusCreated)
		changed := patch.want(http.StatusOK).object()
		testkit.Equal(t, "the reply", c.read("one").Object, changed.Object)
		c.hasReplicas(2)
		testkit.Equal(t, "the generation", before.GetGeneration()+1, changed.GetGeneration())
		testkit.Equal(t, "the labels", nil, changed.GetLabels())
		testkit.Equal(t, "the annotations", []string{initialization.Checked}, slices.Collect(maps.Keys(changed.GetAnnotations())))
		testkit.Equal(t, "the record", initialization.Record{Requester: "alice", By: []string{"bob"}, Message: "fine"}, c.record("one", approval))
		c.awaitEvent("one", "Approved", "by bob")
	})
}

func TestEveryKindOfUpdateIsStaged(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE)
		other := c.as(map[kind]kind{workloads: betaWorkloads, widgets: widgetsV2}[k])
		whole := func(s *scene, n int64, parts ...string) string {
			obj := s.alice.get(s.path(append([]string{"one"}, parts...)...)).want(http.StatusOK).object()
			setSpec("replicas", n)(obj)
			return string(encode(t, obj))
		}
		for i, send := range []func(n int64) held{
			func(n int64) held { return c.send(c.alice, http.MethodPut, c.path("one"), jsonType, whole(c.scene, n)) },
			func(n int64) held {
				return c.send(c.alice, http.MethodPut, other.path("one"), jsonType, whole(other, n))
			},
			func(n int64) held {
				return c.send(c.alice, http.MethodPut, c.path("one", "scale"), jsonType, whole(c.scene, n, "scale"))
			},
			func(n int64) held {
				return c.send(c.alice, http.MethodPatch, other.path("one", "scale"), mergePatch, replicas(int(n)))
			},
			func(n int64) held {
				return c.send(c.alice, http.MethodPatch, c.path("one"), jsonPatch, fmt.Sprintf(`[{"op":"replace","path":"/spec/replicas","value":%d}]`, n))
			},
			func(n int64) held {
				obj := c.manifest("one")
				setSpec("replicas", n)(obj)
				return c.send(c.alice, http.MethodPatch, c.path("one")+"?fieldManager=alice&force=true", applyPatch, string(encode(t, obj)))
			},
		} {
			n := int64(i + 2)
			update := send(n)
			c.hasReplicas(n - 1)
			testkit.Equal(t, "the reviewed replicas", n, replicasOf(response{t: t, body: c.review("one", approval).Object.Raw}.object()))
			c.pass(c.bob, "one", approval).want(http.StatusCreated)
			update.want(http.StatusOK)
			c.hasReplicas(n)
		}
	})
}

func TestChangeTakesEffectOnlyWhenItIsSent(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.alice.merge(c.path("one")+"?timeout=1s", replicas(2)).want(http.StatusGatewayTimeout, "Group sre", "send it again").because(initialization.CauseStaged)
	staged := c.read("one")
	for range 3 {
		c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout)
	}
	testkit.Equal(t, "the object after the same change", staged, c.read("one"))
	c.try(c.carol, replicas(2)).want(http.StatusGatewayTimeout)
	c.pass(c.carol, "one", approval).want(http.StatusForbidden, "asked for this")
	c.try(c.ivy, replicas(3)).want(http.StatusForbidden, `"alice"`, "withdraw").because(initialization.CauseStaged)

	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	c.awaitEvent("one", "Approved", "bob")
	c.hasReplicas(1)
	c.try(c.ivy, replicas(2)).want(http.StatusOK)
	c.hasReplicas(2)
	// The pass was for going from 1 to 2.
	c.try(c.alice, replicas(1)).want(http.StatusGatewayTimeout)
}

func TestRevokedSenderIsRefused(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	patch := c.patch(replicas(2))
	c.admin.delete("/apis/rbac.authorization.k8s.io/v1/namespaces/" + c.namespace + "/rolebindings/edit").want(http.StatusOK)
	testkit.Until(t, "alice has lost her rights", func() bool { return c.alice.get(c.path("one")).code == http.StatusForbidden })
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusForbidden, "cannot patch")
	c.hasReplicas(1)
}

func TestChangeEnds(t *testing.T) {
	c := newChecked(t, widgets, bySRE)
	first := c.patch(replicas(2))
	stale := c.review("one", approval).UID
	second := c.patch(replicas(3))
	first.want(http.StatusForbidden).because(initialization.CauseSuperseded)
	c.respond(c.bob, "one", approval, admissionv1.AdmissionResponse{UID: stale, Allowed: true}).want(http.StatusConflict)

	c.refuse(c.bob, "one", approval).want(http.StatusCreated)
	second.want(http.StatusForbidden, "too many", "bob").because(initialization.CauseCheckRejected)
	rejected := c.read("one")
	testkit.Equal(t, "the labels", nil, rejected.GetLabels())
	c.alice.merge(c.path("one"), replicas(3)).want(http.StatusForbidden, "too many").because(initialization.CauseCheckRejected)
	testkit.Equal(t, "the object after the rejected change is sent again", rejected, c.read("one"))

	c.ivy.delete(c.reviewPath("one", "")).want(http.StatusOK)
	third := c.patch(replicas(3))
	c.ivy.delete(c.reviewPath("one", "")).want(http.StatusOK)
	third.want(http.StatusForbidden, `"ivy" withdrew`).because(initialization.CauseSuperseded)
	c.ivy.delete(c.reviewPath("one", "")).want(http.StatusNotFound)
	c.awaitEvent("one", "Withdrawn", "ivy")
	c.hasReplicas(1)

	apply := c.send(c.alice, http.MethodPatch, c.path("one")+"?fieldManager=alice&force=true", applyPatch,
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {replicas: 4}}")
	c.alice.delete(c.path("one")).want(http.StatusOK)
	apply.want(http.StatusForbidden, "deleted").because(initialization.CauseSuperseded)
	c.admin.get(c.path("one") + optIn).want(http.StatusNotFound)
}

func TestDeletionEndsAChangeAndTakesNoOther(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.alice.merge(c.path("one"), `{"metadata":{"finalizers":["example.com/keep"]}}`).want(http.StatusOK)
	patch := c.patch(replicas(2))
	c.alice.delete(c.path("one")).want(http.StatusOK)
	patch.want(http.StatusForbidden, "being deleted").because(initialization.CauseSuperseded)
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusForbidden, "being deleted")
	c.alice.merge(c.path("one"), `{"metadata":{"finalizers":null}}`).want(http.StatusOK)
	c.awaitGone("one")
}

func TestDeadlinesOfAChange(t *testing.T) {
	c := newChecked(t, workloads, bySRE+", timeoutSeconds: 1")
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusGatewayTimeout, "did not pass within 1s").because(initialization.CauseCheckTimedOut)
	c.hasReplicas(1)
	testkit.Equal(t, "the labels", nil, c.read("one").GetLabels())
	c.awaitEvent("one", "TimedOut", approval)

	c.check(bySRE + ", timeoutSeconds: 3, failurePolicy: Ignore")
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusOK)
	testkit.Equal(t, "the record", initialization.Record{Requester: "alice", Skipped: true}, c.record("one", approval))

	c.check(bySRE + ", timeoutSeconds: 1, failurePolicy: Ignore")
	c.try(c.alice, replicas(3)).want(http.StatusGatewayTimeout)
	c.awaitOutcome(initialization.OutcomeExpired)
	c.hasReplicas(2)
}

func TestWhoMayPass(t *testing.T) {
	c := newChecked(t, workloads, bySRE+", approvals: 2")
	patch := c.send(c.admin, http.MethodPatch, c.path("one"), mergePatch, replicas(2))
	c.pass(c.ivy, "one", approval).want(http.StatusForbidden, "Group sre")
	c.pass(c.user("root", "system:masters"), "one", approval).want(http.StatusForbidden, "Group sre")
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	testkit.Equal(t, "the outcome after one user has passed it twice", "", c.change().Outcome)
	c.pass(c.carol, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusOK)
	testkit.Equal(t, "the approvers", []string{"bob", "carol"}, c.record("one", approval).By)

	root := c.user("root", "system:masters")
	patch = c.send(root, http.MethodPatch, c.path("one"), mergePatch, replicas(3))
	const override = approval + "&override=true"
	c.pass(c.bob, "one", override).want(http.StatusForbidden, "system:masters")
	c.respond(root, "one", override, admissionv1.AdmissionResponse{UID: c.review("one", approval).UID, Allowed: true}).want(http.StatusUnprocessableEntity, "reason")
	c.pass(root, "one", override).want(http.StatusCreated)
	patch.want(http.StatusOK)
	testkit.Equal(t, "the record", initialization.Record{Requester: "root", By: []string{"root"}, Message: "fine", Override: true}, c.record("one", approval))
	c.awaitEvent("one", "Overridden", "root")
}

func TestBadAnswersChangeNothing(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.bob.get(c.reviewPath("one", approval)).want(http.StatusNotFound, "no create or change")
	c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout)
	staged, uid := c.read("one"), c.review("one", approval).UID
	good := fmt.Sprintf(`{"response":{"uid":%q,"allowed":true}}`, uid)
	for _, bad := range []struct {
		path, body string
		code       int
	}{
		{c.reviewPath("one", approval), "", http.StatusUnprocessableEntity},
		{c.reviewPath("one", approval), `{"response":`, http.StatusBadRequest},
		{c.reviewPath("one", approval), `{"response":{"uid":"forged","allowed":true}}`, http.StatusConflict},
		{c.reviewPath("one", approval), strings.Replace(good, "true", `"yes"`, 1), http.StatusBadRequest},
		{c.reviewPath("one", approval), strings.Replace(good, "true", `true,"patchType":"JSONPatch","patch":"W10="`, 1), http.StatusUnprocessableEntity},
		{c.reviewPath("one", approval), good + strings.Repeat(" ", 3<<20), http.StatusRequestEntityTooLarge},
		{c.reviewPath("one", approval+"&dryRun=All"), good, http.StatusBadRequest},
		{c.reviewPath("one", scan), good, http.StatusConflict},
		{c.reviewPath("two", approval), good, http.StatusNotFound},
	} {
		c.bob.do(http.MethodPost, bad.path, jsonType, []byte(bad.body)).want(bad.code)
	}
	testkit.Equal(t, "the object", staged, c.read("one"))
	c.bob.do(http.MethodPost, c.reviewPath("one", approval), jsonType, []byte("\ufeff# Fine.\r\nresponse:\r\n  uid: "+uid+"\r\n  allowed: true\r\n")).want(http.StatusCreated)
}

func TestOtherWritesGoThrough(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE)
		old := c.read("one")
		patch := c.patch(replicas(2))
		summary := c.change()

		// It lacks the marks, and has the resourceVersion from before them.
		old.SetAnnotations(map[string]string{"note": "kept", initialization.Checked: `{"forged.example.com":{}}`})
		old.SetLabels(map[string]string{initialization.CheckLabelPrefix + scan: "true"})
		c.ivy.put(c.path("one"), old).want(http.StatusOK)
		c.ivy.put(c.path("one"), old).want(http.StatusConflict)
		c.ivy.merge(c.path("one", "status"), `{"status":{"replicas":1}}`).want(http.StatusOK)
		live := c.read("one")
		c.ivy.put(c.path("one"), live).want(http.StatusOK)
		testkit.Equal(t, "the object after a rewrite", live, c.read("one"))

		summary.Since = ""
		testkit.Equal(t, "the change", summary, c.change())
		testkit.Equal(t, "the labels", map[string]string{initialization.Staged: "true", initialization.CheckLabelPrefix + approval: "true"}, live.GetLabels())
		testkit.Equal(t, "the annotations", []string{"note", initialization.Staged}, slices.Sorted(maps.Keys(live.GetAnnotations())))
		if managed := string(encode(t, live.GetManagedFields())); strings.Contains(managed, "vestibule.dev/checked") || strings.Contains(managed, initialization.CheckLabelPrefix) {
			t.Errorf("a field manager owns our marks: %s", managed)
		}
		testkit.Equal(t, "the reviewed annotations", map[string]string{"note": "kept"}, response{t: t, body: c.review("one", approval).Object.Raw}.object().GetAnnotations())

		c.pass(c.bob, "one", approval).want(http.StatusCreated)
		testkit.Equal(t, "the note", "kept", patch.want(http.StatusOK).object().GetAnnotations()["note"])
	})
}

func TestOnlyTheReviewHasTheContent(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k, bySRE)
		var admitted atomic.Bool
		c.hook(hook{validate: func(_ context.Context, a admission.Attributes, _ metav1.Object) error {
			if old, err := meta.Accessor(a.GetOldObject()); err == nil && old.GetAnnotations()[initialization.Annotation] != "" {
				admitted.Store(true)
			}
			return nil
		}})
		from := c.read("one").GetResourceVersion()
		c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout)
		replies := []response{
			c.ivy.get(c.path("one")), c.ivy.get(c.path("one") + "?resourceVersion=0"), c.ivy.get(c.path()), c.ivy.get(c.path() + "?resourceVersion=0"), c.ivy.get(c.path() + optIn),
			c.ivy.merge(c.path("one"), `{"metadata":{"labels":{"a":"b"}}}`), c.ivy.merge(c.path("one")+"?dryRun=All", `{"metadata":{"labels":{"a":"c"}}}`),
			c.ivy.get(c.path() + "?watch=true&timeoutSeconds=1&resourceVersion=" + from), c.ivy.get(c.path() + "?watch=true&timeoutSeconds=1"),
		}
		c.ivy.do(http.MethodPatch, c.path("one"), jsonPatch,
			[]byte(`[{"op":"copy","from":"/metadata/annotations/vestibule.dev~1initializers","path":"/metadata/annotations/copy"}]`))
		testkit.Equal(t, "a patch's copy", "", c.read("one").GetAnnotations()["copy"])
		c.review("one", approval) // The reads have not taken it from the watch cache.
		replies = append(replies, c.ivy.delete(c.path()))
		for i, r := range replies {
			if bytes.Contains(r.want(http.StatusOK).body, []byte(initialization.Annotation)) {
				t.Errorf("reply %d has the staged change: %s", i, r.body)
			}
		}
		testkit.Equal(t, "whether admission saw it", false, admitted.Load())
	})
}

func TestFieldsAndLabels(t *testing.T) {
	c := newChecked(t, workloads, bySRE+", fields: [spec.template], objectSelector: {matchLabels: {tier: production}}")
	image := func(name string) string {
		return fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":%q}]}}}}`, name)
	}
	c.try(c.alice, image("free")).want(http.StatusOK)
	label := c.patch(`{"metadata":{"labels":{"tier":"production"}}}`)
	// Nothing guards the image yet. The review must show the one that a pass is for.
	c.try(c.ivy, image("swapped")).want(http.StatusOK)
	if reviewed := c.review("one", approval).Object.Raw; !bytes.Contains(reviewed, []byte(`"free"`)) {
		t.Errorf("the review lacks the image that was staged: %s", reviewed)
	}
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	testkit.Until(t, "the check is open again", func() bool { return c.change().Outcome == "" })
	if reviewed := c.review("one", approval).Object.Raw; !bytes.Contains(reviewed, []byte("swapped")) {
		t.Errorf("the review lacks the new image: %s", reviewed)
	}
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	label.want(http.StatusOK)

	c.try(c.alice, replicas(5)).want(http.StatusOK)
	c.try(c.alice, image("guarded")).want(http.StatusGatewayTimeout)
	c.alice.merge(c.as(betaWorkloads).path("one")+optIn, image("beta")).want(http.StatusGatewayTimeout)
	c.try(c.alice, `{"metadata":{"labels":{"tier":null}}}`).want(http.StatusGatewayTimeout)
}

func TestConditionsSeeEachObjectAlone(t *testing.T) {
	c := newChecked(t, widgets, bySRE+`, matchConditions: [{name: large, expression: "object.spec.replicas > 3"}]`)
	c.try(c.alice, replicas(3)).want(http.StatusOK)
	patch := c.patch(replicas(4))
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusOK)
	c.try(c.alice, replicas(1)).want(http.StatusGatewayTimeout)
	c.try(c.alice, `{"spec":{"replicas":null}}`).want(http.StatusForbidden, "matchConditions")
}

func TestStatusCanBeGuarded(t *testing.T) {
	c := newChecked(t, widgets, bySRE+", fields: [status.replicas]")
	c.try(c.alice, replicas(2)).want(http.StatusOK)
	patch := c.send(c.alice, http.MethodPatch, c.path("one", "status"), mergePatch, `{"status":{"replicas":2}}`)
	testkit.Equal(t, "the subresource", "status", c.review("one", approval).RequestSubResource)
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusOK)
}

func TestMisspeltFieldGuardsEverything(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		c := newChecked(t, k)
		for path, known := range map[string]bool{
			"spec.replicas": true, "metadata.labels": true, "metadata.annotations.note": true, "status": true,
			"spec.replica": false, "spec.replicas.count": false, "spec.template.spec.containers.image": false, "metadata.label": false, "Spec": false,
		} {
			warnings := c.check(bySRE + ", fields: [" + path + "]").warnings()
			testkit.Equal(t, "whether "+path+" is known, given "+warnings, known, !strings.Contains(warnings, "is not found"))
			if !known {
				c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout)
			}
		}
		c.check(bySRE + ", fields: [spec.replica]")
		testkit.Until(t, "the status says so", func() bool {
			return bytes.Contains(c.admin.get(configurations+"/"+c.namespace+"-checks").body, []byte(`"reason":"FieldNotFound"`))
		})
	})
}

func TestNewDefinitionOpensTheCheckAgain(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout)
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	c.check(bySRE + ", approvals: 2")
	c.try(c.alice, replicas(2)).want(http.StatusGatewayTimeout, "0 of 2")
	c.check()
	c.try(c.alice, replicas(2)).want(http.StatusOK)
	testkit.Equal(t, "the change", nil, c.change())
}

func TestMutatorThatVaries(t *testing.T) {
	c := newChecked(t, widgets, bySRE)
	var runs atomic.Int64
	c.hook(hook{mutate: func(_ context.Context, _ admission.Attributes, obj metav1.Object) error {
		setSpec("replicas", 10+runs.Add(1))(obj.(*unstructured.Unstructured))
		return nil
	}})
	patch := c.patch(replicas(2))
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusForbidden, "spec.replicas", "idempotent")
	c.hasReplicas(1)
}

func TestDryRunCallsNoCheck(t *testing.T) {
	c := newChecked(t, workloads, bySRE)
	c.try(c.ivy, replicas(3)).want(http.StatusGatewayTimeout)
	staged := c.read("one")
	for _, r := range []response{
		c.alice.merge(c.path("one")+"?dryRun=All", replicas(2)).want(http.StatusOK),
		c.alice.merge(c.path("one", "scale")+"?dryRun=All", replicas(2)).want(http.StatusOK),
		c.alice.post(c.path()+"?dryRun=All", c.manifest("two")).want(http.StatusCreated),
	} {
		if !strings.Contains(r.warnings(), approval) {
			t.Errorf("the warnings do not name the check: %q", r.warnings())
		}
	}
	testkit.Equal(t, "the warnings for no guarded change", "", c.alice.merge(c.path("one")+"?dryRun=All", replicas(1)).want(http.StatusOK).warnings())
	testkit.Equal(t, "the object", staged, c.read("one"))
}

func TestChangeThatDoesNotFit(t *testing.T) {
	s := newScene(t, configMaps)
	large := func(letter string) string { return fmt.Sprintf(`{"data":{"key":%q}}`, strings.Repeat(letter, 900<<10)) }
	c := withChecks(s)
	c.try(c.alice, large("a")).want(http.StatusOK)
	c.check(bySRE)
	before := c.read("one")
	c.alice.merge(c.path("one"), large("b")).want(http.StatusRequestEntityTooLarge, "together")
	testkit.Equal(t, "the resourceVersion", before.GetResourceVersion(), c.read("one").GetResourceVersion())

	// The marks do not count toward the limit on annotations.
	c.try(c.alice, fmt.Sprintf(`{"metadata":{"annotations":{"a":%q}}}`, strings.Repeat("a", 256<<10-1))).want(http.StatusOK)
	c.check(bySRE + ", fields: [data.other]")
	c.try(c.alice, `{"data":{"key":null}}`).want(http.StatusOK)
	patch := c.patch(`{"data":{"other":"value"}}`)
	c.try(c.ivy, `{"metadata":{"labels":{"a":"b"}}}`).want(http.StatusOK)
	c.pass(c.bob, "one", approval).want(http.StatusCreated)
	patch.want(http.StatusOK)
}

func TestWriteThroughAVersionThatLacksAField(t *testing.T) {
	t.Parallel()
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	admin := newClient(t, shared.Admin())
	admin.post(definitions, parse(t, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: locks.lossy.example.com}
spec:
  group: lossy.example.com
  scope: Namespaced
  names: {plural: locks, kind: Lock}
  versions:
  - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {locked: {type: boolean}}}}}}}
  - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object}}}}}`)).want(http.StatusCreated)
	t.Cleanup(func() { admin.delete(definitions + "/locks.lossy.example.com").want(http.StatusOK) })
	c := withChecks(sceneIn(t, shared, "lossy", kind{"lossy.example.com/v2", "Lock", "locks", "spec: {locked: true}"}), bySRE+", fields: [spec.locked]")
	v1 := c.as(kind{"lossy.example.com/v1", "Lock", "locks", ""})

	c.alice.merge(v1.path("one")+optIn, `{"metadata":{"labels":{"a":"b"}}}`).want(http.StatusGatewayTimeout)
	locked, _, _ := unstructured.NestedBool(c.read("one").Object, "spec", "locked")
	testkit.Equal(t, "spec.locked", true, locked)
	if reviewed := c.review("one", approval).Object.Raw; bytes.Contains(reviewed, []byte(`"locked":true`)) {
		t.Errorf("the review hides that the field would go: %s", reviewed)
	}
}

// The server deletes the objects of a definition in their store, with no request.
func TestDefinitionIsDeletedUnderACheck(t *testing.T) {
	t.Parallel()
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	const definition = definitions + "/keys.doomed.example.com"
	admin := newClient(t, shared.Admin())
	admin.post(definitions, parse(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: keys.doomed.example.com}, spec: {
  group: doomed.example.com, scope: Namespaced, names: {plural: keys, kind: Key},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)).want(http.StatusCreated)
	c := withChecks(sceneIn(t, shared, fmt.Sprintf("scene-%d", scenes.Add(1)), kind{"doomed.example.com/v1", "Key", "keys", "spec: {replicas: 1}"}),
		bySRE+", matchConditions: [{name: alive, expression: '!has(object.metadata.deletionTimestamp)'}]")
	c.try(c.alice, `{"metadata":{"finalizers":["example.com/keep"]}}`).want(http.StatusOK)

	admin.delete(definition).want(http.StatusOK)
	testkit.Until(t, "the object is being deleted", func() bool { return c.read("one").GetDeletionTimestamp() != nil })
	c.try(c.alice, `{"metadata":{"finalizers":null}}`).want(http.StatusOK)
	c.admin.delete(configurations + "/" + c.namespace + "-checks").want(http.StatusOK)
	testkit.Until(t, "the definition is gone", func() bool { return admin.get(definition).code == http.StatusNotFound })
}
