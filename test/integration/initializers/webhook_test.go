package initializers_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

func TestWebhookIsACheck(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		release := make(chan struct{})
		c := newChecked(t, k, scan+serveWebhook(t, admitWith(func(ctx context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			if bytes.Contains(request.Object.Raw, []byte(`"replicas":3`)) {
				select {
				case <-release:
				case <-ctx.Done():
				}
			}
			return admissionv1.AdmissionResponse{Allowed: !bytes.Contains(request.Object.Raw, []byte(`"replicas":4`)), Result: &metav1.Status{Code: 500, Message: "scanned"}}
		})))
		c.alice.post(c.path(), c.manifest("two")).want(http.StatusCreated)
		c.alice.merge(c.path("one"), replicas(2)).want(http.StatusOK)
		testkit.Equal(t, "the record", initialization.Record{Requester: "alice", Message: "scanned"}, c.record("one", scan))
		c.alice.merge(c.path("one"), replicas(4)).want(http.StatusForbidden, "scanned").because(initialization.CauseCheckRejected)

		testkit.Equal(t, "Retry-After", "1", c.try(c.alice, replicas(3)).want(http.StatusGatewayTimeout).header.Get("Retry-After"))
		c.pass(c.admin, "one", scan).want(http.StatusForbidden, "calls itself")
		c.alice.merge(c.path("two"), replicas(2)).want(http.StatusOK) // The stalled call delays no other.
		close(release)
		c.alice.merge(c.path("one"), replicas(3)).want(http.StatusOK)
	})
}

func TestWebhookThatAnswersNonsenseIsCalledAgain(t *testing.T) {
	var mu sync.Mutex
	var uids []types.UID
	replies := []string{
		`<html>`, `{}`, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"other","allowed":true}}`,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"UID","allowed":true,"patchType":"JSONPatch","patch":"W10="}}`,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"UID","allowed":true}}`,
	}
	c := newChecked(t, workloads, scan+serveWebhook(t, func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(req.Body).Decode(&review)
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.WriteString(w, strings.Replace(replies[min(len(uids), len(replies)-1)], "UID", string(review.Request.UID), 1))
		uids = append(uids, review.Request.UID)
	}))
	c.alice.merge(c.path("one"), replicas(2)).want(http.StatusOK)
	mu.Lock()
	testkit.Equal(t, "the calls", slices.Repeat(uids[:1], len(replies)), uids)
	mu.Unlock()

	c.check(scan + serveWebhook(t, http.NotFound))
	c.try(c.alice, replicas(3)).want(http.StatusGatewayTimeout)
	testkit.Until(t, "the trouble shows", func() bool { return c.change().Checks[0].Message == "its webhook answered with HTTP status 404" })
	c.hasReplicas(2)
}

func TestWebhookIsAnInitializer(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := newScene(t, k, stepA+serveWebhook(t, admitWith(func(_ context.Context, request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
			if request.Name == "bad" {
				return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: http.StatusBadRequest, Message: "a bad name"}}
			}
			return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
				Patch: []byte(`[{"op":"replace","path":"/spec/replicas","value":5},{"op":"add","path":"/metadata/labels","value":{"a":"b"}}]`)}
		})))
		created := s.alice.post(s.path(), s.manifest("one")).want(http.StatusCreated).object()
		testkit.Equal(t, "the replicas", 5, replicasOf(created))
		testkit.Equal(t, "the labels", map[string]string{"a": "b"}, created.GetLabels())
		s.alice.post(s.path(), s.manifest("bad")).want(http.StatusBadRequest, "a bad name").because(initialization.CauseRejected)
		s.awaitEvent("bad", "Rejected", "a bad name")
	})
}

func TestInitializerAnswersByReview(t *testing.T) {
	c := newChecked(t, workloads)
	c.configure(c.namespace, stepA+", subjects: [{kind: User, name: bob}]", stepB)
	create := c.hold("two")
	c.pass(c.carol, "two", stepA).want(http.StatusForbidden, "User bob")
	uid := c.review("two", stepA).UID
	patch := func(text string) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{UID: uid, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(text)}
	}
	c.respond(c.bob, "two", stepA, patch(`[{"op":"remove","path":"/spec/missing"}]`)).want(http.StatusUnprocessableEntity)
	c.respond(c.bob, "two", stepA, patch(`[{"op":"replace","path":"/metadata/name","value":"one"}]`)).want(http.StatusUnprocessableEntity)
	c.respond(c.bob, "two", stepA, patch(`[{"op":"replace","path":"/spec/replicas","value":5}]`)).want(http.StatusCreated)
	c.respond(c.bob, "two", stepB, patch(`[]`)).want(http.StatusConflict)
	c.awaitEvent("two", "Approved", `"bob"`)
	c.finish(c.ivy, "two").want(http.StatusOK)
	testkit.Equal(t, "the replicas", 5, replicasOf(create.want(http.StatusCreated).object()))
}
