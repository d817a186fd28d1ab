package standalone

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/vestibule/vestibule/internal/server/embeddedetcd"
	"github.com/vestibule/vestibule/internal/testkit"
)

// limited is a server whose embedded etcd has small limits, with its administrator's client.
type limited struct {
	*kubernetes.Clientset
	t    *testing.T
	stop func()
}

func startLimited(t *testing.T, dir string, limits embeddedetcd.Limits) limited {
	t.Helper()
	l, o := limited{t: t}, NewOptions()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(l.t, err)
	o.DataDir, o.SecureServing.Listener = dir, listener
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	s, err := o.start(ctx, limits)
	testkit.Must(l.t, err)
	l.Clientset, l.stop = kubernetes.NewForConfigOrDie(s.AdminConfig()), func() {
		cancel()
		testkit.Must(l.t, s.Wait())
	}
	t.Cleanup(l.stop)
	return l
}

func (l limited) get(path string) error {
	return l.RESTClient().Get().AbsPath(path).Do(l.t.Context()).Error()
}

func (l limited) create(namespace, name string, size int, finalizers ...string) (*corev1.ConfigMap, error) {
	return l.CoreV1().ConfigMaps(namespace).Create(l.t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers}, Data: map[string]string{"a": strings.Repeat("x", size)},
	}, metav1.CreateOptions{})
}

func (l limited) patch(name, format string, args ...any) error {
	_, err := l.CoreV1().ConfigMaps("default").Patch(l.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
	return err
}

func (l limited) rewrite(name string, times int) {
	l.t.Helper()
	for i := range times {
		testkit.Must(l.t, l.patch(name, `{"data": {"b": "%d"}}`, i))
	}
}

// wantFull returns nil if err is the refusal of a full etcd.
func wantFull(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.Status().Code != http.StatusInsufficientStorage || !strings.Contains(err.Error(), "delete objects") {
		return errors.Join(errors.New("want a 507 that says what to do"), err)
	}
	return nil
}

const largeObject = 256 << 10

func TestFullEtcd(t *testing.T) {
	t.Parallel()
	dir, limits := t.TempDir(), embeddedetcd.DefaultLimits()
	limits.Data = 16 << 20
	l, ctx := startLimited(t, dir, limits), t.Context()
	_, err := l.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bulk"}}, metav1.CreateOptions{})
	testkit.Must(l.t, err)
	_, err = l.create("default", "finalized", 1, "example.com/keep")
	testkit.Must(l.t, err)
	var stored int64
	for ; stored < 3*limits.Data; stored += largeObject {
		if _, err = l.create("bulk", fmt.Sprint("a", stored), largeObject); err != nil {
			break
		}
	}
	testkit.Must(l.t, wantFull(err))

	l.stop()
	limits.Data = stored // etcd measures itself ten times a second, in which so small a reserve can be overrun.
	l = startLimited(t, dir, limits)
	_, err = l.create("default", "small", 1)
	testkit.Must(l.t, wantFull(err))
	testkit.Must(l.t, wantFull(l.patch("finalized", `{"data": {"b": %q}}`, strings.Repeat("x", largeObject))))
	if err := l.get("/readyz"); err == nil || !strings.Contains(err.Error(), "[-]etcd-space failed") {
		t.Errorf("/readyz gave %v", err)
	}
	if err := l.get("/readyz/etcd-space"); err == nil || !strings.Contains(err.Error(), "delete objects") {
		t.Errorf("/readyz/etcd-space gave %v", err)
	}
	testkit.Must(l.t, l.get("/livez"))

	// Each of these deletes begins with an update.
	testkit.Must(l.t, l.CoreV1().ConfigMaps("default").Delete(ctx, "finalized", metav1.DeleteOptions{}))
	testkit.Must(l.t, l.patch("finalized", `{"metadata": {"finalizers": null}}`))
	testkit.Must(l.t, l.CoreV1().Namespaces().Delete(ctx, "bulk", metav1.DeleteOptions{}))
	testkit.Eventually(l.t, func() error {
		if err := l.get("/api/v1/namespaces/bulk"); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the namespace is still there"), err)
		}
		return l.get("/readyz")
	})
	_, err = l.create("default", "large", largeObject)
	testkit.Must(l.t, err)

	// Old versions fill it again, and no write is refused for them.
	l.rewrite("large", int(3*limits.Data/2/largeObject))
	testkit.Must(l.t, l.get("/readyz"))
}

func TestWatchHistoryIsBounded(t *testing.T) {
	t.Parallel()
	limits := embeddedetcd.DefaultLimits()
	limits.WatchHistory = 10 * largeObject
	l := startLimited(t, t.TempDir(), limits)
	firstEvent := func(from string) (watch.EventType, error) {
		w, err := l.CoreV1().ConfigMaps("default").Watch(t.Context(), metav1.ListOptions{ResourceVersion: from})
		if err != nil {
			return "", err
		}
		defer w.Stop()
		event := <-w.ResultChan()
		if event.Type == watch.Error && !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			return "", apierrors.FromObject(event.Object)
		}
		return event.Type, nil
	}
	await := func(from string, want watch.EventType) {
		t.Helper()
		testkit.Eventually(l.t, func() error {
			if got, err := firstEvent(from); got != want {
				return errors.Join(fmt.Errorf("a watch from %s began with %q, want %q", from, got, want), err)
			}
			return nil
		})
	}

	first, err := l.create("default", "a", largeObject)
	testkit.Must(l.t, err)
	for i := range 20 { // Objects that exist are no history.
		_, err := l.create("default", fmt.Sprint("b", i), largeObject)
		testkit.Must(l.t, err)
	}
	l.rewrite("a", 5)
	await(first.ResourceVersion, watch.Added)

	l.rewrite("b0", 20)
	await(first.ResourceVersion, watch.Error)

	list, err := l.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{})
	testkit.Must(l.t, err)
	l.rewrite("b1", 1)
	await(list.ResourceVersion, watch.Modified)
}
