package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/registry/generic/registry"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

const configurations = "/apis/vestibule.dev/v1alpha1/initializerconfigurations"

// A kind is one version of a gated resource.
type kind struct{ apiVersion, kind, resource, rest string }

var (
	workloads     = kind{"sample.vestibule.dev/v1", "Workload", "workloads", "spec: {replicas: 1, template: {spec: {containers: [{name: app, image: app}]}}}"}
	betaWorkloads = kind{"sample.vestibule.dev/v1beta1", workloads.kind, workloads.resource, workloads.rest}
	widgets       = kind{"example.com/v1", "Widget", "widgets", "spec: {replicas: 1}"}
	widgetsV2     = kind{"example.com/v2", widgets.kind, widgets.resource, widgets.rest}
	configMaps    = kind{"v1", "ConfigMap", "configmaps", "data: {key: value}"}
)

// A scene is a namespace with its own configuration and cast, and the resource under test.
type scene struct {
	t         *testing.T
	server    *vestibuletest.Server
	namespace string
	kind      kind

	// alice may write, and not initialize. ivy has the verb initialize, and sam the virtual subresource.
	admin, alice, ivy, sam client
}

var scenes atomic.Int32

// newScene gates the resource in a new namespace of the shared server. A step is a name, or a YAML flow mapping's content.
func newScene(t *testing.T, k kind, steps ...string) *scene {
	t.Helper()
	t.Parallel()
	return sceneIn(t, shared, fmt.Sprintf("scene-%d", scenes.Add(1)), k, steps...)
}

func sceneIn(t *testing.T, server *vestibuletest.Server, namespace string, k kind, steps ...string) *scene {
	t.Helper()
	s := &scene{t: t, server: server, namespace: namespace, kind: k, admin: newClient(t, server.Admin())}
	s.alice, s.ivy, s.sam = s.user("alice"), s.user("ivy"), s.user("sam")
	s.admin.post("/api/v1/namespaces", parse(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")).want(http.StatusCreated)
	s.grant("edit", "[get, list, watch, create, update, patch, delete, deletecollection]",
		fmt.Sprintf("[%[1]s, %[1]s/status, %[1]s/scale]", k.resource), "{kind: Group, name: 'system:authenticated'}")
	s.grant("verb", "[initialize]", "["+k.resource+"]", "{kind: User, name: ivy}")
	s.grant("subresource", "[update]", "["+k.resource+"/initialize]", "{kind: User, name: sam}")
	s.awaitPermission(s.alice, "verb: list")
	s.awaitPermission(s.ivy, "verb: initialize")
	s.awaitPermission(s.sam, "verb: update, subresource: initialize")
	testkit.Until(t, "the watch cache is ready", func() bool { return s.admin.get(s.path()).code == http.StatusOK })
	if len(steps) > 0 {
		s.configure(namespace, steps...)
	}
	return s
}

func (s *scene) user(name string, groups ...string) client {
	return newClient(s.t, s.server.User(name, groups...))
}

func (s *scene) grant(name, verbs, resources, subject string) {
	s.t.Helper()
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + s.namespace
	s.admin.post(rbac+"/roles", parse(s.t, fmt.Sprintf(
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [{apiGroups: ['*'], verbs: %s, resources: %s}]}",
		name, verbs, resources))).want(http.StatusCreated)
	s.admin.post(rbac+"/rolebindings", parse(s.t, fmt.Sprintf(
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s}, subjects: [%[2]s], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}}",
		name, subject))).want(http.StatusCreated)
}

func (s *scene) awaitPermission(c client, attributes string) {
	s.t.Helper()
	review := parse(s.t, fmt.Sprintf("{apiVersion: authorization.k8s.io/v1, kind: SelfSubjectAccessReview, spec: {resourceAttributes: {namespace: %s, resource: %s, %s}}}",
		s.namespace, s.kind.resource, attributes))
	testkit.Until(s.t, "RBAC allows "+attributes, func() bool {
		return strings.Contains(string(c.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review).body), `"allowed":true`)
	})
}

// configure adds a configuration for the scene's resource in its first version, and its namespace.
func (s *scene) configure(name string, steps ...string) {
	s.t.Helper()
	s.admin.post(configurations, parse(s.t, fmt.Sprintf("{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: %s}, initializers: [%s]}",
		name, s.entries(steps)))).want(http.StatusCreated)
}

func (s *scene) entries(steps []string) string {
	group, version, found := strings.Cut(s.kind.apiVersion, "/")
	if !found {
		group, version = "", group
	}
	entries := make([]string, len(steps))
	for i, step := range steps {
		entries[i] = fmt.Sprintf("{name: %s, rules: [{apiGroups: [%q], apiVersions: [%s], resources: [%s]}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}",
			step, group, version, s.kind.resource, s.namespace)
	}
	return strings.Join(entries, ", ")
}

func (s *scene) hook(h hook) { hooks.Store(s.namespace, h) }

// as returns the scene with another version of its resource.
func (s *scene) as(k kind) *scene {
	other := *s
	other.kind = k
	return &other
}

// path returns the path of the collection, or of what the parts name in it.
func (s *scene) path(parts ...string) string {
	root := "/apis/"
	if s.kind.apiVersion == "v1" {
		root = "/api/"
	}
	return strings.Join(append([]string{root + s.kind.apiVersion, "namespaces", s.namespace, s.kind.resource}, parts...), "/")
}

// manifest returns a valid object. The metadata is a name, or a name and further fields.
func (s *scene) manifest(metadata string) *unstructured.Unstructured {
	s.t.Helper()
	return parse(s.t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}", s.kind.apiVersion, s.kind.kind, metadata, s.kind.rest))
}

// stage creates a pending object without waiting for it.
func (s *scene) stage(metadata string) *unstructured.Unstructured {
	s.t.Helper()
	return s.alice.post(s.path()+optIn, s.manifest(metadata)).want(http.StatusAccepted).object()
}

// held is a request that has not been answered yet.
type held struct {
	reply  <-chan response
	cancel context.CancelFunc
}

func (h held) want(code int, parts ...string) response {
	r := <-h.reply
	r.t.Helper()
	return r.want(code, parts...)
}

func (c client) start(method, path, contentType string, obj *unstructured.Unstructured) held {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	reply, body := make(chan response, 1), encode(c.t, obj)
	go func() { reply <- c.try(ctx, method, path, contentType, body) }()
	return held{reply, cancel}
}

// hold has alice create an object, and returns when it is pending.
func (s *scene) hold(metadata string) held {
	s.t.Helper()
	obj := s.manifest(metadata)
	h := s.alice.start(http.MethodPost, s.path(), jsonType, obj)
	s.awaitStored(obj.GetName())
	return h
}

func (s *scene) awaitStored(name string) *unstructured.Unstructured {
	s.t.Helper()
	var r response
	testkit.Until(s.t, name+" is stored", func() bool { r = s.admin.get(s.path(name) + optIn); return r.code == http.StatusOK })
	return r.object()
}

func (s *scene) awaitGone(name string) {
	s.t.Helper()
	testkit.Until(s.t, name+" is gone", func() bool { return s.admin.get(s.path(name)+optIn).code == http.StatusNotFound })
}

func (s *scene) read(name string) *unstructured.Unstructured {
	s.t.Helper()
	return s.admin.get(s.path(name) + optIn).want(http.StatusOK).object()
}

func (s *scene) state(name string) *initialization.State {
	s.t.Helper()
	state, err := initialization.Read(s.read(name))
	testkit.Must(s.t, err)
	return state
}

// waitsFor checks the names of the steps to come. None means that the object is revealed.
func (s *scene) waitsFor(name string, want ...string) {
	s.t.Helper()
	obj := s.read(name)
	var got []string
	if state := s.state(name); state != nil {
		for _, step := range state.Pending {
			got = append(got, step.Name)
		}
		testkit.Equal(s.t, "the label", state.Head(), obj.GetLabels()[initialization.Label])
	} else if annotation, found := obj.GetAnnotations()[initialization.Annotation]; found {
		s.t.Errorf("a revealed object has the annotation %s", annotation)
	}
	testkit.Equal(s.t, name+"'s pending steps", want, got)
	if managed := string(encode(s.t, obj.GetManagedFields())); strings.Contains(managed, "f:vestibule.dev") {
		s.t.Errorf("a field manager owns our marks: %s", managed)
	}
}

// finish has c take the head's step, with the edits.
// Like any initializer it reads again after a conflict, since a server rewrites pending objects when their storage opens.
func (s *scene) finish(c client, name string, edits ...func(*unstructured.Unstructured)) (r response) {
	s.t.Helper()
	testkit.Until(s.t, name+" is not written meanwhile", func() bool {
		obj := s.read(name)
		for _, edit := range edits {
			edit(obj)
		}
		testkit.Must(s.t, initialization.Complete(obj, obj.GetLabels()[initialization.Label]))
		r = c.put(s.path(name), obj)
		return !strings.Contains(string(r.body), registry.OptimisticLockErrorMsg)
	})
	return r
}

// answer has c write the annotation. In it, TOKEN stands for the current token.
func (s *scene) answer(c client, name, annotation string) response {
	s.t.Helper()
	if strings.Contains(annotation, "TOKEN") {
		annotation = strings.ReplaceAll(annotation, "TOKEN", s.state(name).Token)
	}
	return c.merge(s.path(name), annotate(annotation))
}

func annotate(annotation string) string {
	return fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, initialization.Annotation, annotation)
}

// list returns an annotation with the current token that lists the names.
func list(names ...string) string {
	steps := make([]string, len(names))
	for i, name := range names {
		steps[i] = fmt.Sprintf(`{"name":%q}`, name)
	}
	return `{"pending":[` + strings.Join(steps, ",") + `],"token":"TOKEN"}`
}

// claim returns metadata for a create that lists its own steps.
func claim(name string, steps ...string) string {
	return withAnnotation(name, strings.Replace(list(steps...), `,"token":"TOKEN"`, "", 1))
}

func withAnnotation(name, annotation string) string {
	return fmt.Sprintf("%s, annotations: {%s: %q}", name, initialization.Annotation, annotation)
}

func setSpec[T string | int64](field string, value T) func(*unstructured.Unstructured) {
	return func(obj *unstructured.Unstructured) { obj.Object["spec"].(map[string]any)[field] = value }
}

// eachKind runs a test on a compiled-in type and on a custom resource.
func eachKind(t *testing.T, test func(*testing.T, kind)) {
	t.Parallel()
	for _, k := range []kind{workloads, widgets} {
		t.Run(k.resource, func(t *testing.T) { test(t, k) })
	}
}

// on returns the scene as another server has it.
func (s *scene) on(server *vestibuletest.Server) *scene {
	other := &scene{t: s.t, server: server, namespace: s.namespace, kind: s.kind, admin: newClient(s.t, server.Admin())}
	other.alice, other.ivy, other.sam = other.user("alice"), other.user("ivy"), other.user("sam")
	return other
}
