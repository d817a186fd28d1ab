package clusterplugins

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"

	"github.com/vestibule/vestibule/internal/testkit"
	"github.com/vestibule/vestibule/vestibuletest"
)

const workloadCount = "count/workloads.sample.vestibule.dev"

// quota is a ResourceQuota with one key.
type quota struct {
	admin client
	*object
	key string
}

// limit returns once the quota has been counted.
func limit(admin client, namespace, key, hard string) quota {
	admin.Helper()
	q := quota{admin, parse(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: %s}, spec: {hard: {%s: %q}}}`, namespace, newName(), key, hard), key}
	admin.ok(admin.create(q.object))
	testkit.Eventually(admin.T, func() error {
		if q.used() == "" {
			return errors.New("the quota has not been counted")
		}
		return nil
	})
	return q
}

func (q quota) used() string {
	current, err := q.admin.get(q.object)
	q.admin.ok(err)
	used, _, _ := unstructured.NestedString(current.Object, "status", "used", q.key)
	return used
}

func (q quota) uses(want string) error {
	if used := q.used(); used != want {
		return fmt.Errorf("%s used = %s, want %s", q.key, used, want)
	}
	return nil
}

func (q quota) await(want string) {
	q.admin.Helper()
	testkit.Eventually(q.admin.T, func() error { return q.uses(want) })
}

// forget erases the usage, so that what comes back is a fresh count.
func (q quota) forget() { q.admin.ok(q.admin.patch(q.object, `{"status": {"used": null}}`, "status")) }

// burst makes 50 creates at once, and counts their status codes.
func burst(admin client, namespace string) map[int32]int {
	var creates sync.WaitGroup
	var mu sync.Mutex
	codes := map[int32]int{}
	for i := range 50 {
		creates.Go(func() {
			code := int32(http.StatusCreated)
			if err := admin.create(workload(namespace, fmt.Sprint("w", i), "1")); err != nil {
				code = 0
				if status, ok := err.(apierrors.APIStatus); ok {
					code = status.Status().Code
				}
			}
			mu.Lock()
			defer mu.Unlock()
			codes[code]++
		})
	}
	creates.Wait()
	return codes
}

func TestFiftyCreatesAtOnceFillAQuotaExactly(t *testing.T) {
	admin, ns := begin(t)
	q := limit(admin, ns, workloadCount, "10")
	if diff := cmp.Diff(map[int32]int{201: 10, 403: 40}, burst(admin, ns)); diff != "" {
		t.Errorf("status codes (-want +got):\n%s", diff)
	}
	admin.ok(q.uses("10"))
}

func TestConflictsOnOneQuotaLetNothingPastAnother(t *testing.T) {
	admin, ns := begin(t)
	limit(admin, ns, workloadCount, "10")
	busy := limit(admin, ns, "requests.cpu", "1000")
	done := make(chan map[int32]int)
	go func() { done <- burst(admin, ns) }()
	for i := 0; ; i++ {
		select {
		case codes := <-done:
			if diff := cmp.Diff(map[int32]int{201: 10, 403: 40}, codes); diff != "" {
				t.Errorf("status codes (-want +got):\n%s", diff)
			}
			busy.await("10")
			return
		default:
			admin.ok(admin.patch(busy.object, fmt.Sprintf(`{"metadata": {"labels": {"edit": "%d"}}}`, i)))
		}
	}
}

func TestAPendingObjectIsChargedUntilItIsDeleted(t *testing.T) {
	admin, ns := begin(t)
	q, a, b := limit(admin, ns, workloadCount, "1"), gated(workload(ns, "a", "1")), workload(ns, "b", "1")
	admin.ok(admin.optedIn().create(a))
	q.forget()
	q.await("1")
	admin.refused(admin.create(b), 403, "exceeded quota")
	admin.ok(admin.delete(a))
	q.await("0")
	admin.ok(admin.create(b))
}

func TestTheRevealChargesNothingAgain(t *testing.T) {
	admin, ns := begin(t)
	q, w := limit(admin, ns, workloadCount, "1"), gated(workload(ns, "w", "1"))
	created := admin.hold(w)
	admin.ok(admin.answer(w, nil, nil))
	admin.ok(<-created)
	admin.ok(q.uses("1"))
}

func TestAnInitializersIncreaseIsCharged(t *testing.T) {
	admin, ns := begin(t)
	q, w := limit(admin, ns, "cpu", "1"), gated(workload(ns, "w", "500m"))
	created := admin.hold(w)
	admin.refused(admin.answer(w, workload(ns, "w", "2"), nil), 403, "exceeded quota")
	admin.ok(q.uses("500m"))
	admin.ok(admin.answer(w, workload(ns, "w", "800m"), nil))
	admin.ok(<-created)
	admin.ok(q.uses("800m"))
}

func TestASidecarIsChargedWithItsDefaults(t *testing.T) {
	admin, ns := begin(t)
	q, w := limit(admin, ns, "cpu", "1"), gated(workload(ns, "w", "500m"))
	admin.ok(admin.create(parse(`{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s, name: l}, spec: {limits: [{type: Container, defaultRequest: {cpu: 300m}}]}}`, ns)))
	withSidecars := func(sidecars string) *object {
		return parse(`{apiVersion: sample.vestibule.dev/v1, kind: Workload, metadata: {namespace: %s, name: w},
			spec: {replicas: 1, template: {spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 500m}}}, %s]}}}}`, ns, sidecars)
	}
	const one, two = `{name: a, image: a}`, `{name: a, image: a}, {name: b, image: b}`
	testkit.Eventually(admin.T, func() error { return admin.create(withSidecars(one), metav1.DryRunAll) })

	created := admin.hold(w)
	admin.refused(admin.answer(w, withSidecars(two), nil), 403, "exceeded quota")
	admin.ok(admin.answer(w, withSidecars(one), nil))
	admin.ok(<-created)
	admin.ok(q.uses("800m"))
}

func TestAFailedCreateIsRefunded(t *testing.T) {
	admin, ns := begin(t)
	q, first, rejected := limit(admin, ns, "configmaps", "3"), configMap(ns, "first"), gated(configMap(ns, "rejected"))
	admin.ok(admin.create(first))
	admin.refused(admin.create(first), 409, "already exists") // storage refuses it, after the charge
	created := admin.hold(rejected)
	admin.ok(admin.answer(rejected, nil, errors.New("unwanted")))
	admin.refused(<-created, 403, "unwanted")
	q.await("1")
}

func TestUsageFollowsUpdatesAndLimits(t *testing.T) {
	admin, ns := begin(t)
	w := workload(ns, "w", "2")
	admin.ok(admin.create(w))
	q := limit(admin, ns, "requests.cpu", "1")
	admin.ok(q.uses("2"))
	admin.ok(admin.patch(w, `{"metadata": {"labels": {"over": "quota"}}}`))
	admin.refused(admin.patch(w, `{"spec": {"replicas": 2}}`), 403, "exceeded quota")
	admin.ok(admin.patch(q.object, `{"spec": {"hard": {"requests.cpu": "4"}}}`))
	testkit.Eventually(admin.T, func() error { return admin.patch(w, `{"spec": {"replicas": 2}}`) })
	admin.ok(admin.patch(w, `{"spec": {"replicas": 0}}`))
	q.await("0")
}

func TestADryRunIsCheckedAndNotCharged(t *testing.T) {
	admin, ns := begin(t)
	q := limit(admin, ns, "cpu", "1")
	admin.refused(admin.create(workload(ns, "w", "2"), metav1.DryRunAll), 403, "exceeded quota")
	admin.ok(admin.create(workload(ns, "w", "1"), metav1.DryRunAll))
	admin.ok(q.uses("0"))
	admin.ok(admin.create(workload(ns, "w", "1"))) // It needs the whole quota.
}

func TestACustomResourceIsChargedWhenItScales(t *testing.T) {
	admin, ns := begin(t)
	q, job := limit(admin, ns, "jobs.example.com/requests.millicpu", "1000"), workload(ns, "j", "400m")
	job.SetAPIVersion("example.com/v1")
	job.SetKind("Job")
	admin.ok(admin.create(job))
	admin.refused(admin.patch(job, `{"spec": {"replicas": 3}}`, "scale"), 403, "exceeded quota")
	admin.ok(admin.patch(job, `{"spec": {"replicas": 2}}`, "scale"))
	q.await("800")
	admin.ok(admin.delete(job))
	q.await("0")
}

// Servers in one process share their metrics, so this test does not run in parallel, and looks at
// a resource that no other test limits.
func TestAResourceIsWatchedOnlyWhileAQuotaLimitsIt(t *testing.T) {
	admin := client{t, server.Admin()}
	watches := func(want string) func() error {
		return func() error {
			metrics, err := discovery.NewDiscoveryClientForConfigOrDie(admin.config).RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
			admin.ok(err)
			got := "0"
			for line := range strings.Lines(string(metrics)) {
				if strings.HasPrefix(line, "apiserver_longrunning_requests{") && strings.Contains(line, `resource="events"`) {
					got = strings.Fields(line)[1]
				}
			}
			if got != want {
				return fmt.Errorf("%s watches, want %s", got, want)
			}
			return nil
		}
	}
	admin.ok(watches("0")())
	q := limit(admin, "default", "count/events", "5")
	testkit.Eventually(admin.T, watches("1"))
	admin.ok(admin.delete(q.object))
	testkit.Eventually(admin.T, watches("0"))
}

func TestUsageSurvivesARestart(t *testing.T) {
	t.Parallel()
	s := vestibuletest.Start(t, config("--enable-admission-plugins=ResourceQuota"))
	admin := client{t, s.Admin()}
	q, job := limit(admin, "default", "count/jobs.example.com", "1"), parse(`{apiVersion: example.com/v1, kind: Job, metadata: {namespace: default, name: a}}`)
	admin.ok(admin.create(job))
	admin.ok(s.Restart())
	q.forget()
	q.await("1")
	job.SetName("b")
	admin.refused(admin.create(job), 403, "exceeded quota")
}
