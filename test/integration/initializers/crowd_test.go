package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

// Held creates take no seat: if they did, the initializer could never get one.
func TestAThousandCreatesAtOnce(t *testing.T) {
	const creates = 1000
	// A request may queue for a quarter of its timeout, and a busy machine needs more than 15 seconds.
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--initializer-wait=2m", "--request-timeout=4m")), "crowd", configMaps, stepA)
	s.admin.post("/apis/rbac.authorization.k8s.io/v1/clusterroles", parse(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ivy}, "+
		"rules: [{apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, update, patch, initialize]}]}")).want(http.StatusCreated)
	s.admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", parse(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ivy}, "+
		"subjects: [{kind: User, name: ivy}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ivy}}")).want(http.StatusCreated)

	// No create gets through admission before all are sent, however slowly this machine sends them.
	var sent atomic.Int32
	allSent := make(chan struct{})
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		if sent.Add(1) == creates {
			close(allSent)
		}
	}}
	hooks.Store("crowd", hook{mutate: func(ctx context.Context, _ admission.Attributes, _ metav1.Object) error {
		select {
		case <-allSent:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}})
	defer hooks.Delete("crowd")

	client := corev1client.NewForConfigOrDie(s.server.User("alice")).RESTClient()
	creators, creating := errgroup.WithContext(httptrace.WithClientTrace(t.Context(), trace))
	for i := range creates {
		creators.Go(func() error {
			var created corev1.ConfigMap
			err := client.Post().Namespace("crowd").Resource("configmaps").MaxRetries(0).
				Body(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}}).Do(creating).Into(&created)
			if err == nil && created.Data["scanned"] != "yes" {
				return fmt.Errorf("%s came back with the data %v", created.Name, created.Data)
			}
			return err
		})
	}
	// Not one is answered before all are held together.
	testkit.Until(t, "all are held", func() bool {
		testkit.Must(t, context.Cause(creating))
		return s.metric("vestibule_held_creates") == creates
	})

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		stopped <- runner.Run(ctx, s.server.User("ivy"), runner.New(stepA, corev1.SchemeGroupVersion.WithResource("configmaps"),
			func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
				time.Sleep(time.Second) // The initializer's work.
				obj.Data = map[string]string{"scanned": "yes"}
				return nil
			}))
	}()
	testkit.Must(t, creators.Wait())
	stop()
	testkit.Must(t, <-stopped)
}
