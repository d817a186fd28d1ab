package standalone_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/sample"
	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/standalone"
	"github.com/vestibule/vestibule/vestibuletest"
)

func (c client) backup(t *testing.T) (string, error) {
	result := c.RESTClient().Get().AbsPath("/backup").Do(t.Context())
	content, _ := result.Raw()
	return string(content), result.Error()
}

func (c client) mustBackup(t *testing.T) string {
	t.Helper()
	content, err := c.backup(t)
	testkit.Must(t, err)
	return content
}

func restoreFrom(t *testing.T, backup string) string { return "--restore-from=" + writeFile(t, backup) }

// refusesToStart also checks what the data directory holds afterwards.
func refusesToStart(t *testing.T, dir string, args []string, want string, left ...string) {
	t.Helper()
	s, err := vestibuletest.New(vestibuletest.Config{DataDir: dir, Args: args})
	if err == nil {
		t.Fatalf("the server started; stopping it gave %v", s.Stop())
	}
	if !strings.Contains(err.Error(), want) {
		t.Errorf("the error lacks %q: %v", want, err)
	}
	if diff := cmp.Diff(left, namesIn(t, dir)); diff != "" {
		t.Errorf("after %q, the directory holds (-want +got):\n%s", want, diff)
	}
}

func namesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	testkit.Must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// churn creates, updates and deletes config maps until it is stopped.
func churn(t *testing.T, c client, ns string) (awaitWrites, stop func()) {
	var (
		writers sync.WaitGroup
		writes  atomic.Int64
	)
	ctx, cancel := context.WithCancel(t.Context())
	configMaps := c.CoreV1().ConfigMaps(ns)
	for range 4 {
		writers.Go(func() {
			for ctx.Err() == nil {
				obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", rand.N(40))}, Data: map[string]string{"n": fmt.Sprint(rand.Int())}}
				_, err := configMaps.Create(ctx, obj, metav1.CreateOptions{})
				if apierrors.IsAlreadyExists(err) && rand.N(3) == 0 {
					err = configMaps.Delete(ctx, obj.Name, metav1.DeleteOptions{})
				} else if apierrors.IsAlreadyExists(err) {
					_, err = configMaps.Update(ctx, obj, metav1.UpdateOptions{})
				}
				if err == nil {
					writes.Add(1)
				}
			}
		})
	}
	stop = func() {
		cancel()
		writers.Wait()
	}
	t.Cleanup(stop)
	return func() {
		want := writes.Load() + 50
		testkit.Until(t, "50 more writes are done", func() bool { return writes.Load() >= want })
	}, stop
}

func TestBackupUnderLoadIsRestored(t *testing.T) {
	t.Parallel()
	config := vestibuletest.Config{APIs: []standalone.API{sample.API()}, CRDs: os.DirFS("testdata/crds")}
	old := vestibuletest.Start(t, config)
	c := newClient(initialization.OptIn(old.Admin()))
	pending := workload("default", "pending", "a:1")
	pending.SetAnnotations(map[string]string{initialization.Annotation: `{"pending": [{"name": "absent.example.com", "timeoutSeconds": 3600}]}`})
	var kept []*unstructured.Unstructured
	for _, obj := range []*unstructured.Unstructured{
		pending, widget("default", "a"), binding("default", "hana", "ClusterRole", "cluster-admin"),
		object(`{apiVersion: v1, kind: Event, metadata: {namespace: default, name: a}, involvedObject: {namespace: default}}`),
	} {
		kept = append(kept, c.mustCreate(t, obj))
	}

	ns := c.newNamespace(t)
	empty, err := c.CoreV1().ConfigMaps(ns).List(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	events, err := c.CoreV1().ConfigMaps(ns).Watch(t.Context(), metav1.ListOptions{ResourceVersion: empty.ResourceVersion})
	testkit.Must(t, err)
	defer events.Stop()
	var (
		history  []map[string]string
		watching sync.WaitGroup
	)
	describe := func(obj *corev1.ConfigMap) string {
		return fmt.Sprint(obj.UID, " ", obj.ResourceVersion, " ", obj.Data)
	}
	watching.Go(func() {
		state := map[string]string{}
		for event := range events.ResultChan() {
			obj, ok := event.Object.(*corev1.ConfigMap)
			if !ok || obj.Name == "last" {
				return
			}
			if state[obj.Name] = describe(obj); event.Type == watch.Deleted {
				delete(state, obj.Name)
			}
			history = append(history, maps.Clone(state))
		}
	})
	awaitWrites, stop := churn(t, c, ns)
	awaitWrites()
	backup := c.mustBackup(t)
	awaitWrites()
	stop()
	last := c.mustCreate(t, configMap(ns, "last"))
	watching.Wait()
	credentials := initialization.OptIn(old.Admin())
	testkit.Must(t, old.Stop())

	config.CRDs, config.Args = nil, []string{restoreFrom(t, backup)}
	credentials.Host = vestibuletest.Start(t, config).Admin().Host
	c = newClient(credentials)
	for _, want := range kept {
		got, err := c.get(t, want)
		testkit.Must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-before +restored):\n%s", diff)
		}
	}
	list, err := c.CoreV1().ConfigMaps(ns).List(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	restored := map[string]string{}
	for _, obj := range list.Items {
		restored[obj.Name] = describe(&obj)
	}
	if !slices.ContainsFunc(history, func(state map[string]string) bool { return maps.Equal(state, restored) }) {
		t.Errorf("none of the old server's %d states is the restored one: %v", len(history), restored)
	}

	for _, seen := range []string{empty.ResourceVersion, last.GetResourceVersion()} {
		for _, obj := range append(kept, last) {
			resumed, err := c.resource(obj).Watch(t.Context(), metav1.ListOptions{ResourceVersion: seen, TimeoutSeconds: new(int64(30))})
			testkit.Must(t, err)
			if event := <-resumed.ResultChan(); event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
				t.Errorf("a watch of %ss from version %s of the old server got %v", obj.GetKind(), seen, event)
			}
			resumed.Stop()
		}
	}

	answer := kept[0].DeepCopy()
	testkit.Must(t, initialization.Complete(answer, "absent.example.com"))
	revealed, err := c.resource(answer).Update(t.Context(), answer, metav1.UpdateOptions{})
	testkit.Must(t, err)
	if initialization.IsPending(revealed) {
		t.Error("the answer to a step from before the backup did not reveal the object")
	}
}

func TestStagedChangeIsApprovedAfterARestore(t *testing.T) {
	t.Parallel()
	old := vestibuletest.Start(t, vestibuletest.Config{})
	c := newClient(initialization.OptIn(old.Admin()))
	obj := c.mustCreate(t, configMap("default", "a"))
	c.mustCreate(t, binding("", "bob", "ClusterRole", "cluster-admin"))
	c.mustCreate(t, object(`{apiVersion: vestibule.dev/v1alpha1, kind: InitializerConfiguration, metadata: {name: approval},
 checks: [{name: approve.example.com, timeoutSeconds: 3600, subjects: [{kind: User, name: bob}], rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`))
	const path = "/api/v1/namespaces/default/configmaps/a"
	send := func(c client) error {
		return c.RESTClient().Patch(types.MergePatchType).AbsPath(path).Body([]byte(`{"data":{"size":"large"}}`)).MaxRetries(0).Do(t.Context()).Error()
	}
	_ = send(c) // The review shows that it is staged.
	request := func(r *rest.Request) *rest.Request {
		return r.AbsPath(path, initialization.ReviewSubresource).Param("step", "approve.example.com")
	}
	var review admissionv1.AdmissionReview
	body, err := request(c.RESTClient().Get()).DoRaw(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, json.Unmarshal(body, &review))

	restored := vestibuletest.Start(t, vestibuletest.Config{Args: []string{restoreFrom(t, c.mustBackup(t))}})
	c, bob := newClient(initialization.OptIn(restored.Admin())), newClient(restored.User("bob"))
	body, err = json.Marshal(admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}})
	testkit.Must(t, err)
	testkit.Must(t, request(bob.RESTClient().Post()).SetHeader("Content-Type", "application/json").Body(body).Do(t.Context()).Error())
	testkit.Must(t, send(c))
	obj, err = c.get(t, obj)
	testkit.Must(t, err)
	size, _, _ := unstructured.NestedString(obj.Object, "data", "size")
	testkit.Equal(t, "the size", "large", size)
}

func TestOnlyThoseAllowedGetABackup(t *testing.T) {
	t.Parallel()
	_, err := withToken(shared.Admin(), "").backup(t)
	testkit.Must(t, testkit.Refusal(err, 401, ""))
	keeper := newClient(shared.User("keeper"))
	_, err = keeper.backup(t)
	testkit.Must(t, testkit.Refusal(err, 403, `cannot get path "/backup"`))
	grant(t, "", "keeper", `{verbs: [get], nonResourceURLs: [/backup]}`)
	testkit.Eventually(t, func() error {
		_, err := keeper.backup(t)
		return err
	})
	testkit.Must(t, testkit.Refusal(admin.RESTClient().Post().AbsPath("/backup").Do(t.Context()).Error(), 405, "--restore-from"))

	roles, err := admin.RbacV1().ClusterRoles().List(t.Context(), metav1.ListOptions{})
	testkit.Must(t, err)
	var allowed []string
	for _, role := range roles.Items {
		covers, _ := rbacvalidation.Covers(role.Rules, []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/backup"}}})
		if _, builtIn := role.Annotations[rbacv1.AutoUpdateAnnotationKey]; builtIn && covers {
			allowed = append(allowed, role.Name)
		}
	}
	if diff := cmp.Diff([]string{"cluster-admin"}, allowed); diff != "" {
		t.Errorf("the built-in roles that may get a backup (-want +got):\n%s", diff)
	}
}

func TestBackupOutlastsTheRequestTimeout(t *testing.T) {
	testkit.Must(t, admin.RESTClient().Get().AbsPath("/backup").Param("timeout", "1ns").Do(t.Context()).Error())
}

func TestShutdownEndsABackup(t *testing.T) {
	t.Parallel()
	s := vestibuletest.Start(t, vestibuletest.Config{})
	c := newClient(s.Admin())
	for i := range 8 { // That is more than HTTP/2 lets a server send to a client that does not read.
		obj := configMap("default", fmt.Sprint("large-", i))
		obj.Object["data"] = map[string]any{"a": strings.Repeat("x", 900<<10)}
		c.mustCreate(t, obj)
	}
	unread, err := c.RESTClient().Get().AbsPath("/backup").Stream(t.Context())
	testkit.Must(t, err)
	defer unread.Close()
	testkit.Must(t, s.Stop()) // It fails if a request holds up the shutdown.
	if n, err := io.Copy(io.Discard, unread); err == nil {
		t.Errorf("a backup that was cut at %d bytes ended like a whole one", n)
	}
}

func TestFailedRestoreLeavesTheDirectoryAsItWas(t *testing.T) {
	t.Parallel()
	backup, dir := admin.mustBackup(t), t.TempDir()
	sound := restoreFrom(t, backup)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer taken.Close()
	for want, args := range map[string][]string{
		"cut short":                     {restoreFrom(t, backup[:len(backup)/2])},
		"checksum does not match":       {restoreFrom(t, strings.Replace(backup, "cluster-admin", "cluster-admix", 1))},
		"is empty":                      {restoreFrom(t, "")},
		"no such file":                  {"--restore-from=" + filepath.Join(dir, "absent")},
		"is a directory":                {"--restore-from=" + t.TempDir()},
		"cannot go with --etcd-servers": {sound, "--etcd-servers=http://" + taken.Addr().String()},
		"address already in use":        {sound, fmt.Sprint("--secure-port=", taken.Addr().(*net.TCPAddr).Port)},
	} {
		refusesToStart(t, dir, args, want)
	}

	testkit.Must(t, vestibuletest.Start(t, vestibuletest.Config{DataDir: dir, Args: []string{sound}}).Stop())
	refusesToStart(t, dir, []string{sound}, "is not empty", namesIn(t, dir)...)
	again := newClient(vestibuletest.Start(t, vestibuletest.Config{DataDir: dir}).Admin())
	_, err = again.get(t, definition(t, "example.com"))
	testkit.Must(t, err)
}

func TestAnExternalEtcdHasItsOwnBackups(t *testing.T) {
	t.Parallel()
	etcd, err := embeddedetcd.Start(t.Context(), filepath.Join(t.TempDir(), "etcd"))
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, etcd.Close()) })
	_, err = newClient(vestibuletest.Start(t, vestibuletest.Config{Args: []string{"--etcd-servers=" + etcd.URL()}}).Admin()).backup(t)
	testkit.Must(t, testkit.Refusal(err, 501, "etcdctl snapshot save"))
}
