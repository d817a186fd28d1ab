package scenario

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/internal/testkit"
)

// Run runs the scenarios against a server that has the CRD and the admitters.
func Run(t *testing.T, admin *rest.Config) {
	s := suite{admin, dynamic.NewForConfigOrDie(admin)}
	t.Run("refusals", s.refusals)
	t.Run("mutations", s.mutations)
	t.Run("a built-in type", s.builtIn)
	t.Run("the request and warnings", s.request)
	t.Run("a protected object", s.protected)
	t.Run("a terminating object that is now invalid", s.terminating)
}

type suite struct {
	admin  *rest.Config
	client dynamic.Interface
}

func (s suite) gadgets(version string) dynamic.ResourceInterface {
	return s.client.Resource(Gadgets.GroupResource().WithVersion(version)).Namespace(metav1.NamespaceDefault)
}

func (s suite) create(t *testing.T, obj *unstructured.Unstructured) error {
	_, err := s.gadgets(obj.GroupVersionKind().Version).Create(t.Context(), obj, metav1.CreateOptions{})
	return err
}

func (s suite) mutations(t *testing.T) {
	tests := []struct{ name, version, sent, want string }{
		{"unknown-fields", "v1",
			`{"spec":{"known":"k","unknown":{"a":[1,null]}},"extra":9007199254740993}`,
			`{"metadata":{"labels":{"added":"yes"}},"spec":{"unknown":{"a":[1,null]}},"extra":9007199254740993}`},
		{"untouched", "v1", `{}`, `{}`},
		{"zero-values", "v1",
			`{"metadata":{"annotations":{"other":"stays"}},"spec":{"values":{"other":1}}}`,
			`{"metadata":{"annotations":{"other":"stays","example.com/a":""}},"spec":{"values":{"other":1,"null":null},"deep":{"on":false,"count":0,"text":""}}}`},
		{"six-operations", "v1",
			`{"spec":{"a":0,"b":"","c":1}}`,
			`{"metadata":{"labels":{"example.com/a":""}},"spec":{"a":null,"copied":0,"moved":"","off":false}}`},
		{"other-version", "v2", `{}`, `{"spec":{"known":"seen as example.com/v1"}}`},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			testkit.Must(t, s.create(t, object(t, test.name, test.version, test.sent)))
			stored, err := s.gadgets(test.version).Get(t.Context(), test.name, metav1.GetOptions{})
			testkit.Must(t, err)
			for _, field := range []string{"creationTimestamp", "generation", "managedFields", "namespace", "resourceVersion", "uid"} {
				unstructured.RemoveNestedField(stored.Object, "metadata", field)
			}
			if diff := cmp.Diff(object(t, test.name, test.version, test.want), stored); diff != "" {
				t.Errorf("stored (-want +got):\n%s", diff)
			}
		})
	}
}

func (s suite) refusals(t *testing.T) {
	tests := []struct {
		name, version, sent string
		code                int32
		says                []string
	}{
		{"too-large", "v1", `{"spec":{"size":11}}`, 403, []string{Validator, "spec.size is over 10"}},
		{"too-large-in-v2", "v2", `{"spec":{"size":11}}`, 403, []string{Validator, "spec.size is over 10"}},
		{"invalid", "v1", `{}`, 422, []string{Validator, "spec.known: Required"}},
		{"wrong-type", "v1", `{"spec":{"size":"big"}}`, 400, []string{Mutator, "spec.size"}},
		{"bad-patch", "v1", `{"spec":{"size":1}}`, 500, []string{Patcher, "test /spec/size"}},
		{"mutator-panics", "v1", `{}`, 500, []string{Mutator, "panicked"}},
		{"validator-panics", "v1", `{}`, 500, []string{Validator, "panicked"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			err := s.create(t, object(t, test.name, test.version, test.sent))
			wantError(t, err, test.code, test.says...)
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("the client was told what the panic said: %v", err)
			}
			_, err = s.gadgets("v1").Get(t.Context(), test.name, metav1.GetOptions{})
			wantError(t, err, 404)
			testkit.Must(t, s.create(t, object(t, "after-"+test.name, "v1", `{}`)))
		})
	}
}

func (s suite) builtIn(t *testing.T) {
	configMaps := kubernetes.NewForConfigOrDie(s.admin).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	got, err := configMaps.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "built-in"},
		Data:       map[string]string{"kept": "", "removed": "x"},
	}, metav1.CreateOptions{})
	testkit.Must(t, err)
	got.ObjectMeta = metav1.ObjectMeta{Labels: got.Labels}
	want := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"example.com/a": ""}},
		Data:       map[string]string{"kept": ""},
		Immutable:  new(false),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func (s suite) request(t *testing.T) {
	var warnings strings.Builder
	config := rest.CopyConfig(s.admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: "alice", Groups: []string{"system:masters"}}
	config.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
	s.client = dynamic.NewForConfigOrDie(config)
	got, err := s.gadgets("v1").Create(t.Context(), object(t, "request", "v1", `{}`), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	testkit.Must(t, err)
	if user, _, _ := unstructured.NestedString(got.Object, "spec", "known"); user != "alice" {
		t.Errorf("the mutator saw user %q, want alice", user)
	}
	if diff := cmp.Diff("Warning: CREATE gadgets.example.com default/request, dry run true\n", warnings.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func (s suite) protected(t *testing.T) {
	gadgets := s.gadgets("v1")
	testkit.Must(t, s.create(t, object(t, "precious", "v1", `{"spec":{"known":"protected"}}`)))
	wantError(t, gadgets.Delete(t.Context(), "precious", metav1.DeleteOptions{}), 403, Validator, "precious is protected")
	wantError(t, gadgets.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), 403, Validator, `"precious"`, "precious is protected")
	_, err := gadgets.Get(t.Context(), "precious", metav1.GetOptions{})
	testkit.Must(t, err)
}

func (s suite) terminating(t *testing.T) {
	const name = "terminating"
	gadgets := s.gadgets("v1")
	patch := func(patch string) error {
		_, err := gadgets.Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	testkit.Must(t, s.create(t, object(t, name, "v1", `{"metadata":{"finalizers":["example.com/a","example.com/b"]},"spec":{"size":11}}`)))
	testkit.Must(t, gadgets.Delete(t.Context(), name, metav1.DeleteOptions{}))

	wantError(t, patch(`{"spec":{"size":12}}`), 403, "spec.size is over 10")
	wantError(t, patch(`{"metadata":{"finalizers":["example.com/a"]},"spec":{"size":12}}`), 403, "spec.size is over 10")
	testkit.Must(t, patch(`{"metadata":{"finalizers":["example.com/a"]}}`))
	testkit.Must(t, patch(`{"metadata":{"finalizers":null}}`))
	_, err := gadgets.Get(t.Context(), name, metav1.GetOptions{})
	wantError(t, err, 404)
}

func object(t *testing.T, name, version, fields string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	testkit.Must(t, utiljson.Unmarshal([]byte(fields), &obj.Object))
	obj.SetAPIVersion(fmt.Sprintf("%s/%s", Gadgets.Group, version))
	obj.SetKind("Gadget")
	obj.SetName(name)
	return obj
}

func wantError(t *testing.T, err error, code int32, says ...string) {
	t.Helper()
	if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.ErrStatus.Code != code {
		t.Fatalf("got %#v, want code %d", err, code)
	}
	for _, text := range says {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("%q does not say %q", err, text)
		}
	}
}
