package plugintest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	admissiontesting "k8s.io/apiserver/pkg/admission/testing"
	"k8s.io/apiserver/pkg/warning"

	"github.com/vestibule/vestibule/internal/codec/manifest"
	"github.com/vestibule/vestibule/internal/testkit"
)

// Case is one request and its outcome. Objects are YAML with a spec and, optionally, metadata.
type Case struct {
	Name string
	// Config is the plugin's configuration, and Host the objects of the cluster.
	Config, Host string
	Initializer  admission.PluginInitializer

	// Object is a pod or, with Claim, a claim. Old makes the request an update.
	Object, Old string
	Claim       bool
	Subresource string
	// CoreOnly and TemplateOnly leave out one of the forms in which Run sends the object.
	CoreOnly, TemplateOnly bool

	// Want is the admitted object, if it is not Object.
	Want string
	// Denied lists the offending fields of a refusal, and Message is a part of its text.
	Denied  []string
	Message string
	// Code is the refusal's status, if it is not 403.
	Code int32
	// Warning is a part of the warnings. If it is empty, there must be none.
	Warning string
}

// Run sends each case through both phases of a plugin: once as a core object, and once as a
// template in a custom resource. Mutations are checked to be idempotent.
func Run(t *testing.T, register func(*admission.Plugins), cases []Case) {
	for _, c := range cases {
		for name, f := range c.forms() {
			t.Run(c.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				c.run(t, register, f)
			})
		}
	}
}

// form is a way to send a pod or a claim.
type form struct {
	resource schema.GroupVersionResource
	// prefix comes before the paths of the pod's or the claim's fields.
	prefix string
	decode func(testing.TB, string) runtime.Object
}

func (c Case) forms() map[string]form {
	core := form{corev1.SchemeGroupVersion.WithResource("pods"), "", func(t testing.TB, text string) runtime.Object { return Decode[corev1.Pod](t, text) }}
	template := form{Apps, "spec.template.", app(`{template: %s}`)}
	if c.Claim {
		core = form{corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), "", func(t testing.TB, text string) runtime.Object {
			return Decode[corev1.PersistentVolumeClaim](t, text)
		}}
		template = form{Apps, "spec.claims[0].", app(`{claims: [%s]}`)}
	}
	switch {
	case c.CoreOnly || c.Subresource != "":
		return map[string]form{"core": core}
	case c.TemplateOnly:
		return map[string]form{"template": template}
	}
	return map[string]form{"core": core, "template": template}
}

func app(spec string) func(testing.TB, string) runtime.Object {
	return func(t testing.TB, text string) runtime.Object {
		documents, err := manifest.Documents(strings.NewReader(text))
		testkit.Must(t, err)
		return Decode[unstructured.Unstructured](t, fmt.Sprintf(`{apiVersion: example.com/v1, kind: App, metadata: {name: web}, spec: `+spec+`}`, documents[0]))
	}
}

// Decode reads YAML strictly.
func Decode[T any](t testing.TB, text string) *T {
	t.Helper()
	obj := new(T)
	testkit.Must(t, manifest.Decode(strings.NewReader(text), obj))
	return obj
}

// Request returns a create or, with an old object, an update.
func Request(resource schema.GroupVersionResource, subresource string, obj, old runtime.Object) admission.Attributes {
	operation := admission.Create
	if old != nil {
		operation = admission.Update
	}
	return admission.NewAttributesRecord(obj, old, schema.GroupVersionKind{}, Namespace, "web", resource, subresource, operation, nil, false, nil)
}

// Admit runs both phases of a plugin, as a server does.
func Admit(ctx context.Context, t *testing.T, plugin admission.Interface, a admission.Attributes) error {
	chain := admission.NewChainHandler(plugin)
	if err := admissiontesting.WithReinvocationTesting(t, chain).Admit(ctx, a, nil); err != nil {
		return err
	}
	return chain.Validate(ctx, a, nil)
}

type warnings struct{ strings.Builder }

func (w *warnings) AddWarning(_, text string) { w.WriteString(text + "\n") }

func (c Case) run(t *testing.T, register func(*admission.Plugins), f form) {
	host := NewHost(t, c.Host)
	plugin, err := host.Plugin(register, c.Config, cmp.Or[admission.PluginInitializer](c.Initializer, &admission.PluginInitializers{}))
	testkit.Must(t, err)
	host.Sync(t)

	var old runtime.Object
	if c.Old != "" {
		old = f.decode(t, c.Old)
	}
	obj, warned := f.decode(t, c.Object), &warnings{}
	err = Admit(warning.WithWarningRecorder(t.Context(), warned), t, plugin, Request(f.resource, c.Subresource, obj, old))
	if got := warned.String(); !strings.Contains(got, c.Warning) || c.Warning == "" && got != "" {
		t.Errorf("got warnings %q, want %q", got, c.Warning)
	}
	if c.Denied == nil && c.Message == "" {
		testkit.Must(t, err)
		if diff := gocmp.Diff(f.decode(t, cmp.Or(c.Want, c.Object)), obj, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("admitted object (-want +got):\n%s", diff)
		}
		return
	}
	var denied []string
	for _, path := range c.Denied {
		denied = append(denied, f.prefix+path)
	}
	CheckRefusal(t, err, cmp.Or(c.Code, http.StatusForbidden), c.Message, denied...)
}

// CheckRefusal checks an error's status code, a part of its message, and the fields that it blames.
func CheckRefusal(t *testing.T, err error, code int32, message string, fields ...string) {
	t.Helper()
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Code != code || !strings.Contains(err.Error(), message) {
		t.Fatalf("got error %v, want status %d with %q", err, code, message)
	}
	var got []string
	if details := status.ErrStatus.Details; details != nil {
		for _, cause := range details.Causes {
			got = append(got, cause.Field)
		}
	}
	if diff := gocmp.Diff(fields, got); diff != "" {
		t.Errorf("offending fields (-want +got):\n%s\nin: %v", diff, err)
	}
}
