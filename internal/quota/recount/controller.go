// Package recount keeps the usage in ResourceQuotas true. Admission only ever adds to it.
//
// A standalone server recounts every key. Behind a host, whose controller manager does the rest,
// it recounts the keys of its own types. Any number of replicas may run it at once.
package recount

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/quota/usage"
)

const (
	workers = 4
	// period is how often a quota is looked at when nothing happens.
	period = time.Minute
	// pause gathers a burst of changes into one recount.
	pause = 200 * time.Millisecond
	// longestPause is the most that passes between two tries of what failed.
	longestPause = 5 * time.Second
	// listTimeout keeps a resource that cannot be read from delaying a quota's other keys.
	listTimeout = 2 * time.Second
	// syncTimeout is the most that one recount, or one list of a slow resource, may take.
	syncTimeout = 30 * time.Second
)

// Config is what Run needs.
type Config struct {
	Meter usage.Meter
	// Counts selects the keys to recount. The usage under any other is left as it is.
	Counts func(corev1.ResourceName) bool
	// Informer and Quotas reach the server that holds the quotas.
	Informer cache.SharedInformer
	Quotas   corev1client.ResourceQuotasGetter
	// Objects and Discovery reach the server that holds what is counted. Objects must see pending ones.
	Objects   dynamic.Interface
	Discovery discovery.DiscoveryInterface
}

// Delegator is the ResourceQuota plugin, as a standalone server sees it.
type Delegator interface {
	// DelegateRecount tells the plugin that there is no host, and that the caller recounts every key.
	DelegateRecount()
	// Meter returns the meter that the plugin charges by, once it is initialized.
	Meter() usage.Meter
}

type controller struct {
	Config
	ledger  ledger
	sources *sources
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

// Run recounts until ctx ends. It watches a resource only while a quota limits it.
func Run(ctx context.Context, config Config) error {
	c := &controller{
		Config: config,
		ledger: ledger{namespaces: map[string]map[string]account{}},
		queue:  workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](pause, longestPause)),
	}
	c.sources = newSources(ctx, config, func(namespace string) {
		for _, name := range c.ledger.names(namespace) {
			c.queue.AddAfter(name, pause)
		}
	})
	var running sync.WaitGroup
	defer c.sources.running.Wait()
	defer running.Wait()
	defer c.queue.ShutDown()

	registration, err := c.Informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { c.observe(obj.(*corev1.ResourceQuota)) },
		UpdateFunc: func(_, obj any) { c.observe(obj.(*corev1.ResourceQuota)) },
		DeleteFunc: func(obj any) {
			if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
				c.ledger.forget(name)
				c.queue.Add(name)
			}
		},
	})
	if err != nil {
		return err
	}
	for range workers {
		running.Go(func() {
			for c.work(ctx) {
			}
		})
	}
	<-ctx.Done()
	return c.Informer.RemoveEventHandler(registration)
}

func (c *controller) observe(q *corev1.ResourceQuota) {
	c.ledger.observe(q, time.Now())
	delay := pause
	if !quota.Equals(q.Spec.Hard, q.Status.Hard) {
		delay = 0 // requests are waiting for this one
	}
	c.queue.AddAfter(cache.MetaObjectToName(q), delay)
}

func (c *controller) work(ctx context.Context) bool {
	name, shutdown := c.queue.Get()
	if shutdown {
		return false
	}
	defer c.queue.Done(name)
	syncCtx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := c.sync(syncCtx, name)
	if err == nil || ctx.Err() != nil {
		c.queue.Forget(name)
		return true
	}
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Cannot recount a quota; retrying", "quota", name)
	}
	c.queue.AddRateLimited(name)
	return true
}

func (c *controller) sync(ctx context.Context, name cache.ObjectName) error {
	// Taken before counting: an older charge has had all of Grace to show in the count.
	q, recent := c.ledger.get(name, time.Now())
	if q == nil {
		c.sources.release(name)
		return nil
	}
	keys := slices.DeleteFunc(quota.ResourceNames(q.Spec.Hard), func(key corev1.ResourceName) bool { return !c.Counts(key) })
	tally, findErr := c.sources.acquire(name, keys)
	// A cache may lag, so it only tells where to look. What is written comes from a consistent list.
	cached := tally.cached(q)
	settled := settle(q.Status.Used, cached, recent)
	for key := range cached {
		if was, recorded := q.Status.Used[key]; recorded && was.Cmp(settled[key]) == 0 {
			delete(tally, key)
		}
	}
	counted, listErr := tally.listed(ctx, q)
	status, differs := c.status(q, counted, recent)
	if differs {
		q = q.DeepCopy()
		q.Status = status
		if _, err := c.Quotas.ResourceQuotas(q.Namespace).UpdateStatus(ctx, q, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	next := period
	if len(recent) > 0 {
		next = Grace / 3 // a charge may turn out to be for a create that failed
	}
	c.queue.AddAfter(name, next)
	return errors.Join(findErr, listErr)
}

// status returns what a quota's status should be, and whether that is a change.
func (c *controller) status(q *corev1.ResourceQuota, counted, recent corev1.ResourceList) (corev1.ResourceQuotaStatus, bool) {
	status := corev1.ResourceQuotaStatus{Hard: q.Status.Hard, Used: settle(q.Status.Used, counted, recent)}
	if c.Meter.Standalone {
		status.Hard, status.Used = q.Spec.Hard, quota.Mask(status.Used, quota.ResourceNames(q.Spec.Hard))
	}
	return status, !quota.Equals(status.Hard, q.Status.Hard) || !quota.Equals(status.Used, q.Status.Used)
}
