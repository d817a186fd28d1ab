package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/vestibuletest"
)

// Held creates take no seat: if they did, the initializer could never get one.
func TestAThousandCreatesAtOnce(t *testing.T) {
	const creates = 1000
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--initializer-wait=2m")), "crowd", configMaps, stepA)
	s.admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", parse(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ivy}, "+
		"subjects: [{kind: User, name: ivy}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}")).want(http.StatusCreated)

	// The burst is larger than the in-flight limit, so this needs a client that honours Retry-After.
	client := corev1client.NewForConfigOrDie(s.server.User("alice")).ConfigMaps("crowd")
	var creators errgroup.Group
	for i := range creates {
		creators.Go(func() error {
			created, err := client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}}, metav1.CreateOptions{})
			if err == nil && created.Data["scanned"] != "yes" {
				return fmt.Errorf("%s came back with the data %v", created.Name, created.Data)
			}
			return err
		})
	}
	// Not one is answered before all are held together.
	eventually(t, "all are held", func() bool { return s.metric("vestibule_held_creates") == creates })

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
	must(t, creators.Wait())
	stop()
	must(t, <-stopped)
}
