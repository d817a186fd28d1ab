package initializers_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
)

const (
	approval = "approve.example.com"
	scan     = "scan.example.com"
	// bySRE is a check that bob or carol can pass.
	bySRE = approval + ", subjects: [{kind: Group, name: sre}]"
)

// A checked scene has checks, and a live object named "one". Bob and carol are in the group sre.
type checked struct {
	*scene
	bob, carol client
}

func newChecked(t *testing.T, k kind, checks ...string) *checked {
	t.Helper()
	return withChecks(newScene(t, k), checks...)
}

func withChecks(s *scene, checks ...string) *checked {
	s.t.Helper()
	c := &checked{s, s.user("bob", "sre"), s.user("carol", "sre")}
	s.alice.post(s.path(), s.manifest("one")).want(http.StatusCreated)
	s.grant("review", "[get, create, delete]", "["+s.kind.resource+"/admissionreview]", "{kind: Group, name: 'system:authenticated'}")
	s.awaitPermission(c.bob, "verb: create, subresource: admissionreview")
	c.check(checks...)
	return c
}

// check sets the scene's checks, each as configure takes a step.
func (c *checked) check(checks ...string) response {
	c.t.Helper()
	name := c.namespace + "-checks"
	r := c.admin.do(http.MethodPatch, configurations+"/"+name+"?fieldManager=test", applyPatch, fmt.Appendf(nil,
		"{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: %s}, checks: [%s]}", name, c.entries(checks)))
	if r.code != http.StatusCreated {
		r.want(http.StatusOK)
	}
	return r
}

func replicas(n int) string { return fmt.Sprintf(`{"spec":{"replicas":%d}}`, n) }

// send starts a request, and returns when its change, and not an earlier one, is staged on "one".
func (c *checked) send(by client, method, path, contentType, body string) held {
	c.t.Helper()
	earlier := cmp.Or(c.change(), &initialization.Change{})
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	reply := make(chan response, 1)
	go func() { reply <- by.try(ctx, method, path, contentType, []byte(body)) }()
	testkit.Until(c.t, "the change is staged", func() bool {
		now := c.change()
		return now != nil && now.ID != earlier.ID || len(reply) > 0
	})
	return held{reply, cancel}
}

// patch has alice send a merge patch that waits.
func (c *checked) patch(body string) held {
	c.t.Helper()
	return c.send(c.alice, http.MethodPatch, c.path("one"), mergePatch, body)
}

// try sends a merge patch that does not wait.
func (c *checked) try(by client, body string) response { return by.merge(c.path("one")+optIn, body) }

func (c *checked) change() *initialization.Change {
	c.t.Helper()
	change, err := initialization.ReadChange(c.read("one"))
	testkit.Must(c.t, err)
	return change
}

func (c *checked) awaitOutcome(want initialization.Outcome) {
	c.t.Helper()
	testkit.Until(c.t, "the outcome is "+string(want), func() bool { return c.change().Outcome == want })
}

func (c *checked) reviewPath(name, step string) string {
	return c.path(name, initialization.ReviewSubresource) + "?step=" + step
}

func (c *checked) review(name, step string) *admissionv1.AdmissionRequest {
	c.t.Helper()
	var review admissionv1.AdmissionReview
	testkit.Must(c.t, json.Unmarshal(c.bob.get(c.reviewPath(name, step)).want(http.StatusOK).body, &review))
	return review.Request
}

func (c *checked) respond(by client, name, step string, response admissionv1.AdmissionResponse) response {
	return by.do(http.MethodPost, c.reviewPath(name, step), jsonType, encode(c.t, admissionv1.AdmissionReview{Response: &response}))
}

func (c *checked) pass(by client, name, step string) response {
	c.t.Helper()
	return c.respond(by, name, step, admissionv1.AdmissionResponse{UID: c.review(name, step).UID, Allowed: true, Result: &metav1.Status{Message: "fine"}})
}

func (c *checked) refuse(by client, name, step string) response {
	c.t.Helper()
	return c.respond(by, name, step, admissionv1.AdmissionResponse{UID: c.review(name, step).UID, Result: &metav1.Status{Code: http.StatusConflict, Message: "too many"}})
}

func replicasOf(obj *unstructured.Unstructured) int64 {
	n, _, _ := unstructured.NestedInt64(obj.Object, "spec", "replicas")
	return n
}

func (c *checked) hasReplicas(want int64) {
	c.t.Helper()
	testkit.Equal(c.t, "the live replicas", want, replicasOf(c.read("one")))
}

func (c *checked) record(name, check string) initialization.Record {
	c.t.Helper()
	records, err := initialization.ReadRecords(c.read(name))
	testkit.Must(c.t, err)
	record := records[check]
	if record.Time.IsZero() {
		c.t.Errorf("%s has no record of %s: %v", name, check, records)
	}
	record.Time = time.Time{}
	return record
}

// awaitEvent waits for an Event about an object, whose message has the text.
func (s *scene) awaitEvent(name, reason, text string) {
	s.t.Helper()
	testkit.Until(s.t, "there is an Event "+reason+" with "+text, func() bool {
		var events corev1.EventList
		testkit.Must(s.t, json.Unmarshal(s.admin.get("/api/v1/namespaces/"+s.namespace+"/events").body, &events))
		return slices.ContainsFunc(events.Items, func(e corev1.Event) bool {
			return e.InvolvedObject.Name == name && e.InvolvedObject.Kind == s.kind.kind && e.Reason == reason && strings.Contains(e.Message, text)
		})
	})
}

// serveWebhook returns the field webhook of a step, for a handler.
func serveWebhook(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return fmt.Sprintf(", webhook: {url: %q, caBundle: %q}", server.URL+"/secret-path", base64.StdEncoding.EncodeToString(authority))
}

// admitWith makes a webhook's handler of a function.
func admitWith(answer func(context.Context, *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		var review admissionv1.AdmissionReview
		data, _ := io.ReadAll(req.Body)
		if err := json.Unmarshal(data, &review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		response := answer(req.Context(), review.Request)
		response.UID, review.Request, review.Response = review.Request.UID, nil, &response
		w.Header().Set("Content-Type", jsonType)
		_ = json.NewEncoder(w).Encode(review)
	}
}
