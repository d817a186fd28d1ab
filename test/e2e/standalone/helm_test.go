//go:build e2e

package standalone_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/test/internal/cluster"
)

const wildcards = `
apiVersion: vestibule.dev/v1alpha1
kind: InitializerConfiguration
metadata: {name: everything}
initializers:
- name: slow.example.com
  rules: &rules [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]
  webhook: {url: "%[1]s/initializer", caBundle: %[2]s}
checks:
- name: slow.example.com
  rules: *rules
  webhook: {url: "%[1]s/check", caBundle: %[2]s}
`

// A slowWebhook notes its calls, and rejects a size of 13. It outlasts a hold of one second, so a client has to send each write again.
type slowWebhook struct {
	mu    sync.Mutex
	calls []string
}

func (s *slowWebhook) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r := review.Request
	s.mu.Lock()
	s.calls = append(s.calls, fmt.Sprintf("%s %s %s/%s", req.URL.Path, r.Operation, r.Resource.Resource, r.Name))
	s.mu.Unlock()
	time.Sleep(1200 * time.Millisecond)
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: r.UID, Allowed: true}
	if strings.Contains(string(r.Object.Raw), `"size":13`) {
		review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: "13 is unlucky"}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The server calls again if it gets no answer.
}

func (s *slowWebhook) takeCalls() (calls []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls, s.calls = s.calls, nil
	slices.Sort(calls)
	return calls
}

func TestHelm(t *testing.T) {
	program, err := cluster.Find("helm")
	cluster.Check(t, err)
	s, home, webhook := start(t, "--initializer-wait=1s"), t.TempDir(), &slowWebhook{}
	helm := func(args string) error {
		cmd := exec.CommandContext(t.Context(), program, append(strings.Fields(args), "--kubeconfig", s.kubectl.Kubeconfig)...)
		cmd.Env = []string{"HOME=" + home}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("helm %s: %w: %s", args, err, out)
		}
		return nil
	}
	crd, err := os.ReadFile("../../integration/standalone/testdata/crds/widgets.yaml")
	testkit.Must(t, err)
	s.run(t, string(crd), "apply", "-f-")
	s.await(t, "widgets", "api-resources")
	listener := httptest.NewTLSServer(webhook)
	defer listener.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	s.run(t, fmt.Sprintf(wildcards, listener.URL, base64.StdEncoding.EncodeToString(authority)), "apply", "-f-")

	const kinds = "configmaps,secrets,widgets,workloads"
	live := func() string {
		return s.run(t, "", "get", kinds, "--field-selector=metadata.name=shop", "-o=jsonpath={range .items[*]}{.kind}{.spec.size}{.spec.replicas} {end}")
	}
	updates := []string{"/check UPDATE secrets/shop", "/check UPDATE widgets/shop", "/check UPDATE workloads/shop"}
	for _, step := range []struct {
		args, live string
		calls      []string
	}{
		{"install shop testdata/chart --set size=1", "Secret Widget1 Workload1 ", []string{
			"/check CREATE secrets/shop", "/check CREATE widgets/shop", "/check CREATE workloads/shop",
			"/initializer CREATE secrets/shop", "/initializer CREATE widgets/shop", "/initializer CREATE workloads/shop",
		}},
		{"upgrade shop testdata/chart --set size=2,extra=true", "ConfigMap Secret Widget2 Workload2 ",
			slices.Concat([]string{"/check CREATE configmaps/shop"}, updates, []string{"/initializer CREATE configmaps/shop"})},
		{"rollback shop", "Secret Widget1 Workload1 ", updates},
	} {
		testkit.Must(t, helm(step.args))
		testkit.Equal(t, "the objects after "+step.args, step.live, live())
		testkit.Equal(t, "the calls for "+step.args, step.calls, webhook.takeCalls())
	}

	if err := helm("upgrade shop testdata/chart --set size=13 --rollback-on-failure"); err == nil || !strings.Contains(err.Error(), "13 is unlucky") {
		t.Errorf("an upgrade that the check rejects gave %v", err)
	}
	testkit.Equal(t, "the objects after a rejected upgrade", "Secret Widget1 Workload1 ", live())

	testkit.Must(t, helm("uninstall shop"))
	testkit.Equal(t, "what is left", "", s.run(t, "", "get", kinds, "-o=name"))
}
