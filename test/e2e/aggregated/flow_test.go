//go:build e2e

package aggregated

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	samplev1 "github.com/vestibule/vestibule/internal/sample/api/v1"
	"github.com/vestibule/vestibule/internal/testkit"
)

// This test takes a minute, nearly all of it asleep, so it comes first among the parallel ones.
func TestWaitEndsBeforeTheHostCutsIt(t *testing.T) {
	t.Parallel()
	s := newSpace(t, "slow")
	_, err := s.createOnce(host.User("alice"), "web")
	if details := storedAs(err); details == nil || details.UID != s.await("web").UID || details.RetryAfterSeconds != 1 {
		t.Fatalf("got %#v, want our 504 with the object's UID and Retry-After", err)
	}
	testkit.Must(t, s.complete(host.Admin(), "web", "slow"))
	_, err = s.alice.Get(t.Context(), "web", metav1.GetOptions{})
	testkit.Must(t, err)
}

func TestFlow(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newSpace(t, "first", "second")
	apply(t, `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: by-subresource}
rules:
- {apiGroups: [sample.vestibule.dev], resources: [workloads], verbs: [get, update]}
- {apiGroups: [sample.vestibule.dev], resources: [workloads/initialize], verbs: [update]}`)
	byVerb, bySubresource := s.account("verb", initializerRole), s.account("subresource", "by-subresource")
	alice, err := host.Kubectl(host.User("alice"))
	testkit.Must(t, err)
	watcher, err := s.alice.Watch(ctx, metav1.ListOptions{})
	testkit.Must(t, err)
	defer watcher.Stop()

	manifest, err := json.Marshal(workload("web"))
	testkit.Must(t, err)
	var output string
	applied := inBackground(func() (err error) {
		output, err = alice.RunWithInput(ctx, string(manifest), "apply", "--warnings-as-errors", "-n", s.name, "-f", "-", "-o", "json")
		return err
	})
	s.await("web")

	for _, c := range []struct{ args, want string }{
		{"get workloads -o name -n " + s.name, ""},
		{"get workloads -o name -n " + s.name + " -l " + initialization.Label, "workload.sample.vestibule.dev/web\n"},
	} {
		if got, err := alice.Run(ctx, strings.Fields(c.args)...); err != nil || got != c.want {
			t.Errorf("kubectl %s: got %q, %v; want %q", c.args, got, err, c.want)
		}
	}
	if list, err := workloads(initialization.OptIn(host.User("alice")), s.name).List(ctx, metav1.ListOptions{}); err != nil || len(list.Items) != 1 {
		t.Errorf("a list that opts in got %v, %v", list, err)
	}
	_, err = s.alice.Get(ctx, "web", metav1.GetOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusTooEarly, s.initializer("first")))
	testkit.Must(t, testkit.Refusal(s.complete(host.User("alice"), "web", "first"), http.StatusForbidden, s.initializer("first")))
	select {
	case err := <-applied:
		t.Fatalf("the apply was not held: %v", err)
	default:
	}

	s.run(byVerb, "first", recordCreator)
	testkit.Eventually(t, func() error { return s.complete(bySubresource, "web", "second") })
	testkit.Must(t, <-applied)
	finished := &samplev1.Workload{}
	testkit.Must(t, json.Unmarshal([]byte(output), finished))
	if got, want := finished.Annotations[creatorAnnotation], "alice[developers system:authenticated]"; got != want || initialization.IsPending(finished) {
		t.Errorf("the apply returned %s, want a revealed object made by %s", output, want)
	}

	testkit.Must(t, s.alice.Delete(ctx, "web", metav1.DeleteOptions{}))
	var seen []string
	for event := range watcher.ResultChan() {
		seen = append(seen, string(event.Type)+" "+event.Object.(*samplev1.Workload).ResourceVersion)
		if event.Type == watch.Deleted {
			break
		}
	}
	if diff := cmp.Diff([]string{"ADDED " + finished.ResourceVersion}, seen[:len(seen)-1]); diff != "" {
		t.Errorf("an ordinary watcher saw, before the deletion:\n%s", diff)
	}
}

func TestDelegation(t *testing.T) {
	t.Parallel()
	s := newSpace(t)
	direct := func(token string) *rest.Config {
		config := rest.CopyConfig(primary.anonymous)
		config.BearerToken = token
		return config
	}
	testkit.Eventually(t, s.gated(direct(host.User("alice").BearerToken), false))
	testkit.Must(t, testkit.Refusal(s.gated(direct("unknown"), false)(), http.StatusUnauthorized, ""))
	testkit.Must(t, testkit.Refusal(s.gated(direct(""), false)(), http.StatusForbidden, "system:anonymous"))
	testkit.Must(t, testkit.Refusal(s.gated(direct(host.User("bob").BearerToken), false)(), http.StatusForbidden, `"bob"`))
	testkit.Must(t, testkit.Refusal(s.gated(host.User("bob"), false)(), http.StatusForbidden, `"bob"`))
}

// serveWebhook sets the class of every workload at /mutate, and refuses one named "unwanted" at /validate.
func serveWebhook(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if r.URL.Path == "/mutate" {
		review.Response.PatchType = ptr.To(admissionv1.PatchTypeJSONPatch)
		review.Response.Patch = []byte(`[{"op": "add", "path": "/spec/class", "value": "from-webhook"}]`)
	} else if review.Request.Name == "unwanted" {
		review.Response.Allowed, review.Response.Result = false, &metav1.Status{Code: http.StatusForbidden, Message: "the webhook says no"}
	}
	_ = json.NewEncoder(w).Encode(review)
}

func TestHostPolicies(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), newSpace(t, "scale")
	pair, err := host.CA.Serving("webhook")
	testkit.Must(t, err)
	webhook := httptest.NewUnstartedServer(http.HandlerFunc(serveWebhook))
	webhook.TLS = &tls.Config{Certificates: []tls.Certificate{pair.TLS}}
	webhook.StartTLS()
	defer webhook.Close()

	const creates = `[{operations: [CREATE], apiGroups: [sample.vestibule.dev], apiVersions: [v1], resources: [workloads]}]`
	for kind, path := range map[string]string{"Mutating": "/mutate", "Validating": "/validate"} {
		apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: %sWebhookConfiguration
metadata: {name: %s}
webhooks:
- name: hook.example.com
  clientConfig: {url: %q, caBundle: %s}
  rules: %s
  namespaceSelector: %s
  admissionReviewVersions: [v1]
  sideEffects: None`, kind, s.name, webhook.URL+path, caBundle(), creates, s.selector())
	}
	apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: %[2]s, namespaceSelector: %[3]s}
  validations: [{expression: object.spec.replicas <= 10, message: at most 10 replicas, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}`, s.name, creates, s.selector())

	large := workload("large")
	large.Spec.Replicas = ptr.To[int32](11)
	testkit.Eventually(t, func() error {
		// The server learns of each kind of policy by a watch of its own.
		if w, err := s.alice.Create(ctx, workload("web"), dryRun); err != nil || w.Spec.Class == "" {
			return errors.Join(errors.New("the mutating webhook has not run"), err)
		}
		_, byPolicy := s.alice.Create(ctx, large, dryRun)
		_, byWebhook := s.alice.Create(ctx, workload("unwanted"), dryRun)
		return errors.Join(testkit.Refusal(byPolicy, http.StatusForbidden, "at most 10 replicas"), testkit.Refusal(byWebhook, http.StatusForbidden, "the webhook says no"))
	})

	s.run(s.account("scale", initializerRole), "scale", func(_ context.Context, _ *runner.Request, w *samplev1.Workload) error {
		if w.Name == "grown" {
			w.Spec.Replicas = ptr.To[int32](99)
		}
		return nil
	})
	if w, err := s.alice.Create(ctx, workload("web"), metav1.CreateOptions{}); err != nil || w.Spec.Class != "from-webhook" {
		t.Errorf("got %v, %v; want the mutating webhook's class", w, err)
	}
	_, err = s.alice.Create(ctx, workload("grown"), metav1.CreateOptions{})
	testkit.Must(t, testkit.Refusal(err, http.StatusForbidden, "at most 10 replicas"))
	s.awaitGone("grown")
}
