package admit_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/admit"
)

const (
	hook       = "hook.example.com"
	minimalPod = `{"apiVersion":"v1","kind":"Pod"}`
)

var pods = admit.Resource{Version: "v1", Names: []string{"pods"}}

func reviewOf(operation, subresource, kind, object string) string {
	return fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","name":"p","operation":%q,"subResource":%q,
		"resource":{"version":"v1","resource":"pods"},"kind":{"version":"v1","kind":%q},"object":%s}}`, operation, subresource, kind, object)
}

func ask(t *testing.T, handler http.Handler, phase, review string) *admissionv1.AdmissionResponse {
	t.Helper()
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/"+phase+"/"+hook, strings.NewReader(review)))
	var answer admissionv1.AdmissionReview
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil {
		t.Fatalf("%d %s: %v", w.Code, w.Body, err)
	}
	return answer.Response
}

func serve(t *testing.T, admitter admit.Admitter) *admit.Handler {
	t.Helper()
	handler := &admit.Handler{}
	if err := handler.Add(hook, admitter); err != nil {
		t.Fatal(err)
	}
	return handler
}

func returning(err error) admit.Func[corev1.Pod] {
	return func(context.Context, *admit.Request, *corev1.Pod, *corev1.Pod) error { return err }
}

func TestIdleMutatorSendsNoPatch(t *testing.T) {
	got := ask(t, serve(t, admit.Mutate(pods, returning(nil))), "mutate", reviewOf("CREATE", "", "Pod", minimalPod))
	if diff := cmp.Diff(&admissionv1.AdmissionResponse{UID: "1", Allowed: true}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestErrorCodes(t *testing.T) {
	notFound := apierrors.NewNotFound(corev1.Resource("secrets"), "s")
	for err, want := range map[error]int32{
		errors.New("no"):                       403,
		apierrors.NewBadRequest("no"):          400,
		fmt.Errorf("looking up: %w", notFound): 403,
		fmt.Errorf("looking up: %w", apierrors.NewServiceUnavailable("down")): 503,
		fmt.Errorf("looking up: %w", context.DeadlineExceeded):                504,
		&apierrors.StatusError{ErrStatus: metav1.Status{Code: 200}}:           403,
	} {
		got := ask(t, serve(t, admit.Validate(pods, returning(err))), "validate", reviewOf("CREATE", "", "Pod", minimalPod))
		if got.Allowed || got.Result.Code != want || !strings.Contains(got.Result.Message, hook) {
			t.Errorf("%q: got %v, want a %d that names the webhook", err, got, want)
		}
	}
}

func TestConnect(t *testing.T) {
	exec := admit.Resource{Version: "v1", Names: []string{"pods/exec"}, Operations: []admission.Operation{admission.Connect}}
	handler := serve(t, admit.Validate(exec, func(_ context.Context, _ *admit.Request, options, _ *corev1.PodExecOptions) error {
		if options.TTY {
			return errors.New("no terminals")
		}
		return nil
	}))
	for _, tty := range []bool{false, true} {
		options := fmt.Sprintf(`{"apiVersion":"v1","kind":"PodExecOptions","tty":%t}`, tty)
		if got := ask(t, handler, "validate", reviewOf("CONNECT", "exec", "PodExecOptions", options)); got.Allowed == tty {
			t.Errorf("tty %t: got %v", tty, got)
		}
	}
}

type hostnamePlugin struct{ *admission.Handler }

func (hostnamePlugin) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	a.GetObject().(*corev1.Pod).Spec.Hostname = "h"
	warning.AddWarning(ctx, "", "named")
	return a.AddAnnotation("example.com/hostname", "h")
}

func TestAddPlugin(t *testing.T) {
	handler := &admit.Handler{}
	if err := handler.AddPlugin(hook, hostnamePlugin{admission.NewHandler(admission.Create)}, pods); err != nil {
		t.Fatal(err)
	}
	want := &admissionv1.AdmissionResponse{
		UID: "1", Allowed: true, Warnings: []string{"named"}, AuditAnnotations: map[string]string{"hostname": "h"},
		PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[{"op":"add","path":"/spec/hostname","value":"h"}]`),
	}
	got := ask(t, handler, "mutate", reviewOf("CREATE", "", "Pod", `{"apiVersion":"v1","kind":"Pod","spec":{"newer":1}}`))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}

	mutating, validating := handler.Configurations("c", registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Path: new("/root/")}})
	if len(mutating.Webhooks) != 1 || len(validating.Webhooks) != 0 {
		t.Fatalf("got %v and %v, want one mutating webhook", mutating, validating)
	}
	w := mutating.Webhooks[0]
	if diff := cmp.Diff("/root/mutate/"+hook+" [CREATE]", fmt.Sprint(*w.ClientConfig.Service.Path, " ", w.Rules[0].Operations)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// endless counts the bytes that are read from it.
type endless int

func (e *endless) Read(p []byte) (int, error) {
	*e += endless(len(p))
	return len(p), nil
}

func TestBadRequests(t *testing.T) {
	handler := serve(t, admit.Mutate(pods, returning(nil)))
	var declared, streamed endless
	tests := []struct {
		name, method, path string
		body               io.Reader
		length             int64
		want               int
	}{
		{"another phase", "POST", "/validate/", nil, 0, 404},
		{"GET", "GET", "/mutate/", nil, 0, 405},
		{"not JSON", "POST", "/mutate/", strings.NewReader("{"), -1, 400},
		{"no request", "POST", "/mutate/", strings.NewReader(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`), -1, 400},
		{"v1beta1", "POST", "/mutate/", strings.NewReader(`{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","request":{}}`), -1, 400},
		{"declared too large", "POST", "/mutate/", &declared, admit.MaxBodyBytes + 1, 413},
		{"streamed too large", "POST", "/mutate/", &streamed, -1, 413},
	}
	for _, test := range tests {
		req, w := httptest.NewRequest(test.method, test.path+hook, test.body), httptest.NewRecorder()
		req.ContentLength = test.length
		if handler.ServeHTTP(w, req); w.Code != test.want {
			t.Errorf("%s: got %d %s, want %d", test.name, w.Code, w.Body, test.want)
		}
	}
	if declared != 0 || streamed > admit.MaxBodyBytes+1 {
		t.Errorf("read %d bytes of the declared body and %d of the streamed one", declared, streamed)
	}
	for _, review := range []string{reviewOf("CREATE", "", "Pod", "null"), reviewOf("CREATE", "", "Pod", "[]"), reviewOf("PATCH", "", "Pod", minimalPod)} {
		if got := ask(t, handler, "mutate", review); got.Allowed {
			t.Errorf("allowed %s", review)
		}
	}
}

func TestAddRefusesMistakes(t *testing.T) {
	handler := serve(t, admit.Mutate(pods, returning(nil)))
	tests := []struct {
		name     string
		resource admit.Resource
		want     string
	}{
		{hook, pods, "already served"},
		{"short", pods, "three segments"},
		{"a.b.c", admit.Resource{Version: "v1"}, "Names is empty"},
		{"a.b.c", admit.Resource{Version: "v1", Names: []string{"Pod"}}, "lower-case"},
		{"a.b.c", admit.Resource{Version: "apps/v1", Names: pods.Names}, "a version such as"},
		{"a.b.c", admit.Resource{Version: "v1", Names: pods.Names, Scope: "namespaced"}, "Scope"},
		{"a.b.c", admit.Resource{Version: "v1", Names: pods.Names, Operations: []admission.Operation{"PATCH"}}, "Operations"},
	}
	for _, test := range tests {
		if err := handler.Add(test.name, admit.Mutate(test.resource, returning(nil))); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %+v: got %v, want %q", test.name, test.resource, err, test.want)
		}
	}
}

func TestConfiguredPlugin(t *testing.T) {
	type config struct {
		Max int `json:"max"`
	}
	for section, want := range map[string]string{
		"max: 3":                              "3",
		"\ufeff# limits\r\n---\r\nmax: 3\r\n": "3",
		`{"max": 3}`:                          "3",
		"# nothing\n":                         "0",
		"maxx: 3":                             `unknown field "maxx"`,
		"max: 3\nmax: 4":                      "already set",
	} {
		var got string
		_, err := admit.ConfiguredPlugin(func(c config) ([]admit.Admitter, error) {
			got = fmt.Sprint(c.Max)
			return nil, nil
		})(strings.NewReader(section))
		if got != want && (err == nil || len(want) == 1 || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q: got %q, %v; want %q", section, got, err, want)
		}
	}
}
