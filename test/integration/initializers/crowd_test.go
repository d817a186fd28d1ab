package initializers_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vestibule/vestibule/initialization/runner"
	"github.com/vestibule/vestibule/vestibuletest"
)

// Held creates take no seat: if they did, the initializer could never get one.
func TestAThousandCreatesAtOnce(t *testing.T) {
	const creates = 1000
	s := sceneIn(t, vestibuletest.Start(t, serverConfig("--initializer-wait=2m")), "crowd", configMaps, stepA)
	s.admin.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", parse(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: ivy}, "+
		"subjects: [{kind: User, name: ivy}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}")).want(http.StatusCreated)

	replies := make([]held, creates)
	for i := range replies {
		replies[i] = s.alice.start(http.MethodPost, s.path(), jsonType, s.manifest(fmt.Sprintf("n%d", i)))
	}
	// Not one is answered before all are held together.
	eventually(t, "all are held", func() bool { return s.metric("vestibule_held_creates") == creates })

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		stopped <- runner.Run(ctx, s.server.User("ivy"), runner.New(stepA, corev1.SchemeGroupVersion.WithResource("configmaps"),
			func(_ context.Context, _ *runner.Request, obj *corev1.ConfigMap) error {
				time.Sleep(time.Second) // The initializer's work.
				obj.Data["scanned"] = "yes"
				return nil
			}))
	}()
	for _, reply := range replies {
		equal[any](t, "the data", map[string]any{"key": "value", "scanned": "yes"}, reply.want(http.StatusCreated).object().Object["data"])
	}
	stop()
	must(t, <-stopped)
}
