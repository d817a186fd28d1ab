package initializers_test

import (
	"net/http"
	"testing"

	"github.com/vestibule/vestibule/vestibuletest"
)

func TestRetryReachesAnotherReplicaAfterTheReveal(t *testing.T) {
	t.Parallel()
	etcd := newStore(t)
	one := sceneIn(t, vestibuletest.Start(t, serverConfig(etcd.flag, "--initializer-wait=2s")), "retries", workloads, stepA)
	two := one.on(vestibuletest.Start(t, serverConfig(etcd.flag)))
	next := two.alice.watch(two.path() + "?watch=true")

	one.alice.post(one.path(), one.manifest("one")).want(http.StatusGatewayTimeout)
	one.finish(one.ivy, "one").want(http.StatusOK)
	next()
	two.alice.post(two.path(), two.manifest("one")).want(http.StatusCreated)
	two.alice.post(two.path(), two.manifest("one")).want(http.StatusConflict, "already exists")
}
