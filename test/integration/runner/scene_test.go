package runner_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vestibule/vestibule/apis/v1alpha1"
	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
)

type function = runner.Func[corev1.ConfigMap]

var (
	sceneCount atomic.Int32
	nobody     = []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "nobody"}}
)

// scene is one test's config map and initializers, which no other test meets.
type scene struct {
	t    testing.TB
	name string
	// a and b are names for initializers that run outside.
	a, b string
	// client is an ordinary one; optedIn sees pending objects.
	client, optedIn corev1client.ConfigMapInterface

	// These are set before the create. A compiled-in initializer that is not listed signs.
	compiledIn map[string]function
	validate   func(admission.Operation, *corev1.ConfigMap) error

	mu             sync.Mutex
	calls, cleaned []string
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	return newSerialScene(t)
}

func newSerialScene(t testing.TB) *scene {
	name := fmt.Sprintf("scene-%d", sceneCount.Add(1))
	return &scene{
		t: t, name: name, a: "a." + name + ".example.com", b: "b." + name + ".example.com",
		client:  kubernetes.NewForConfigOrDie(server.Admin()).CoreV1().ConfigMaps(metav1.NamespaceDefault),
		optedIn: kubernetes.NewForConfigOrDie(initialization.OptIn(server.Admin())).CoreV1().ConfigMaps(metav1.NamespaceDefault),
	}
}

// gate makes the scene's config maps wait for the named initializers.
func (s *scene) gate(names ...string) {
	var steps []v1alpha1.Initializer
	for _, name := range names {
		steps = append(steps, v1alpha1.Initializer{Name: name})
	}
	s.configure(configMaps, steps...)
}

func (s *scene) configure(resource schema.GroupVersionResource, steps ...v1alpha1.Initializer) {
	s.t.Helper()
	for i := range steps {
		steps[i].Rules = []admissionregistrationv1.Rule{{APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource}}}
		steps[i].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"scene": s.name}}
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&v1alpha1.InitializerConfiguration{
		TypeMeta:     metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "InitializerConfiguration"},
		ObjectMeta:   metav1.ObjectMeta{Name: s.name},
		Initializers: steps,
	})
	testkit.Must(s.t, err)
	_, err = dynamic.NewForConfigOrDie(server.Admin()).Resource(v1alpha1.InitializerConfigurations).
		Create(s.t.Context(), &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	testkit.Must(s.t, err)
}

// run runs initializers until the test ends or stop is called.
func (s *scene) run(config *rest.Config, initializers ...*runner.Initializer) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- runner.Run(ctx, config, initializers...) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := testkit.Receive(s.t, stopped); err != nil {
			s.t.Errorf("Run: %v", err)
		}
	})
	s.t.Cleanup(stop)
	return stop
}

func (s *scene) initializer(name string, fn function, options ...runner.Option) *runner.Initializer {
	return runner.New(name, configMaps, s.counted(name, fn), options...)
}

// counted records each call of fn. A nil fn signs.
func (s *scene) counted(name string, fn function) function {
	if fn == nil {
		fn = sign(name)
	}
	return func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		s.mu.Lock()
		s.calls = append(s.calls, short(name))
		s.mu.Unlock()
		return fn(ctx, req, obj)
	}
}

// cleanUp returns a hook that records who cleaned up after which signatures.
func (s *scene) cleanUp(name string) function {
	return func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cleaned = append(s.cleaned, short(name)+" saw "+obj.Data["signed"])
		return nil
	}
}

func short(name string) string { return strings.Split(name, ".")[0] }

func sign(name string) function {
	return func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
		obj.Data["signed"] += "+" + short(name)
		return nil
	}
}

// held returns a function that signs once release is closed, and a channel that delivers the context of each call.
func held(name string, release <-chan struct{}) (function, <-chan context.Context) {
	called := make(chan context.Context, 100)
	return func(ctx context.Context, req *runner.Request, obj *corev1.ConfigMap) error {
		called <- ctx
		select {
		case <-release:
			return sign(name)(ctx, req, obj)
		case <-ctx.Done():
			return ctx.Err()
		}
	}, called
}

func (s *scene) object(name string) *corev1.ConfigMap {
	scenes.Store(name, s)
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"scene": s.name}}, Data: map[string]string{"signed": ""}}
}

type reply struct {
	obj *corev1.ConfigMap
	err error
}

// create starts the held create of the scene's config map.
func (s *scene) create() <-chan reply { return s.createObject(s.object(s.name)) }

func (s *scene) createObject(obj *corev1.ConfigMap) <-chan reply {
	replied := make(chan reply, 1)
	go func() {
		created, err := s.client.Create(s.t.Context(), obj, metav1.CreateOptions{})
		replied <- reply{created, err}
	}()
	return replied
}

func (s *scene) wantRevealed(replied <-chan reply, signed string) *corev1.ConfigMap {
	s.t.Helper()
	r := testkit.Receive(s.t, replied)
	testkit.Must(s.t, r.err)
	if r.obj.Data["signed"] != signed || initialization.IsPending(r.obj) || len(r.obj.Finalizers) > 0 {
		s.t.Errorf("got %v, want a revealed object with no finalizer, signed %q", r.obj, signed)
	}
	return r.obj
}

func (s *scene) wantFailed(replied <-chan reply, cause metav1.CauseType, texts ...string) metav1.Status {
	s.t.Helper()
	err := testkit.Receive(s.t, replied).err
	var status apierrors.APIStatus
	if !errors.As(err, &status) || !apierrors.HasStatusCause(err, cause) {
		s.t.Fatalf("got %#v, want the cause %s", err, cause)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			s.t.Errorf("%q lacks %q", err, text)
		}
	}
	return status.Status()
}

func (s *scene) wantCalls(want ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if diff := cmp.Diff(want, s.calls); diff != "" {
		s.t.Errorf("calls (-want +got):\n%s", diff)
	}
}

func (s *scene) wantCleaned(want ...string) {
	s.t.Helper()
	var got []string
	testkit.Until(s.t, "the clean-ups have run", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		got = slices.Sorted(slices.Values(s.cleaned))
		return len(got) >= len(want)
	})
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.t.Errorf("clean-ups (-want +got):\n%s", diff)
	}
}

// waitFor returns the stored object once it waits for head, with a progress message that has the text.
func (s *scene) waitFor(head, text string) (obj *corev1.ConfigMap) {
	s.t.Helper()
	testkit.Until(s.t, fmt.Sprintf("the object is at step %s with the message %q", head, text), func() bool {
		var err error
		if obj, err = s.optedIn.Get(s.t.Context(), s.name, metav1.GetOptions{}); err != nil {
			return false
		}
		state, _ := initialization.Read(obj)
		return state.Head() == head && strings.Contains(state.Message, text)
	})
	return obj
}

func (s *scene) waitUntilGone() {
	s.t.Helper()
	testkit.Until(s.t, "the object is gone", func() bool {
		_, err := s.optedIn.Get(s.t.Context(), s.name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// through returns an administrator's configuration whose requests go through intercept.
func through(intercept func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	config := server.Admin()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) { return intercept(req, next) })
	})
	return config
}
