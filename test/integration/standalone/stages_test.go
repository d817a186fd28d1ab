package standalone_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
)

// TestRequestPassesEveryStage repeats one create, curing each refusal in turn.
// Each attempt has every later fault too, so the refusals show the order of the stages.
func TestRequestPassesEveryStage(t *testing.T) {
	ns := admin.newNamespace(t)
	var calls recorder
	installWebhook(t, "Mutating", ns, &calls, func(w *samplev1.Workload) admissionv1.AdmissionResponse {
		if w.Labels["team"] == "" {
			return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: 400, Message: "name your team"}}
		}
		patch := `[{"op": "add", "path": "/spec/class", "value": "` + w.Labels["team"] + `"}]`
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch)}
	})
	installWebhook(t, "Validating", ns, &calls, func(w *samplev1.Workload) admissionv1.AdmissionResponse {
		if w.Spec.Class != "web" {
			return admissionv1.AdmissionResponse{Result: &metav1.Status{Code: 403, Message: "class " + w.Spec.Class + " is closed"}}
		}
		return admissionv1.AdmissionResponse{Allowed: true}
	})
	of := func(team string) *unstructured.Unstructured {
		obj := workload(ns, "site", "site:1")
		obj.SetLabels(map[string]string{"team": team})
		return obj
	}
	testkit.Eventually(t, func() error { return testkit.Refusal(admin.try(t, of("batch")), 403, "class batch is closed") })
	calls.take()

	expect := func(c client, team string, code int32, text string, wantCalls ...string) {
		t.Helper()
		_, err := c.create(t, of(team))
		testkit.Must(t, testkit.Refusal(err, code, text))
		if diff := cmp.Diff(wantCalls, calls.take()); diff != "" {
			t.Errorf("webhook calls before status %d (-want +got):\n%s", code, diff)
		}
	}
	alice := withToken(shared.Admin(), "alice-token")
	expect(withToken(shared.Admin(), ""), "", 401, "Unauthorized")
	expect(withToken(shared.Admin(), "mistyped"), "", 401, "Unauthorized")
	expect(alice, "", 403, `User "alice" cannot create resource "workloads"`)

	grant(t, ns, "alice", `{verbs: [create], apiGroups: [sample.vestibule.dev], resources: [workloads]}`)
	testkit.Eventually(t, func() error { return alice.try(t, of("web")) })
	calls.take()
	expect(alice, "", 400, `admission webhook "stages.example.com" denied the request: name your team`, "Mutating alice")
	expect(alice, "Not_A_Class", 422, `spec.class: Invalid value: "Not_A_Class"`, "Mutating alice")
	expect(alice, "batch", 403, "class batch is closed", "Mutating alice", "Validating alice")
	_, err := admin.get(t, of(""))
	testkit.Must(t, testkit.Refusal(err, 404, "not found"))

	created := alice.mustCreate(t, of("web"))
	stored, err := admin.get(t, created)
	testkit.Must(t, err)
	if diff := cmp.Diff(created, stored); diff != "" {
		t.Errorf("the stored object is not the one returned (-returned +stored):\n%s", diff)
	}
	if class, _, _ := unstructured.NestedString(stored.Object, "spec", "class"); class != "web" {
		t.Errorf("the stored class is %q, want the webhook's", class)
	}
	calls.take()
	expect(alice, "web", 409, "already exists", "Mutating alice", "Validating alice")
}

type recorder struct {
	mu    sync.Mutex
	calls []string
}

func (r *recorder) add(call string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

func (r *recorder) take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

// installWebhook leaves out every optional field, so it is called only if the server sets the defaults.
func installWebhook(t *testing.T, kind, namespace string, calls *recorder, decide func(*samplev1.Workload) admissionv1.AdmissionResponse) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var (
			review admissionv1.AdmissionReview
			obj    samplev1.Workload
		)
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if err := json.Unmarshal(review.Request.Object.Raw, &obj); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		calls.add(fmt.Sprint(kind, " ", review.Request.UserInfo.Username))
		response := decide(&obj)
		response.UID = review.Request.UID
		review.Request, review.Response = nil, &response
		if err := json.NewEncoder(w).Encode(review); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	install(t, object(`
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: stages}
webhooks:
- name: stages.example.com
  clientConfig: {url: %q, caBundle: %q}
  rules: [{operations: [CREATE], apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]
  matchConditions: [{name: namespace, expression: "request.namespace == '%s'"}]
  sideEffects: None
  admissionReviewVersions: [v1]`, kind, server.URL, base64.StdEncoding.EncodeToString(ca), namespace))
}
