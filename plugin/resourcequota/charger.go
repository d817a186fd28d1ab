package resourcequota

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/vestibule/vestibule/internal/hostapi"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

// batchTimeout is how long a batch may take, conflicts included.
const batchTimeout = 10 * time.Second

// charger writes charges to quotas. The requests that arrive in a namespace during one write share the next.
//
// It takes the place of upstream's batching, which after a conflict on one quota judges the whole
// batch again by that quota alone, and so admits requests that another quota has refused. Upstream
// also retries from its cache, and gives the client a 409 when that lags.
type charger struct {
	client  corev1client.ResourceQuotasGetter
	quotas  cache.MutationCache
	limited limitedResources

	mu sync.Mutex
	// waiting has a key for each namespace that a goroutine is serving.
	waiting map[string][]*waiter
}

type waiter struct {
	*request
	abandoned <-chan struct{}
	verdict   chan error
	// paid holds the quotas that have recorded the charge, and owed those about to.
	paid, owed sets.Set[types.UID]
}

func newCharger(logger klog.Logger, client corev1client.ResourceQuotasGetter, quotas cache.Indexer, limited limitedResources) *charger {
	return &charger{
		client:  client,
		quotas:  cache.NewIntegerResourceVersionMutationCache(logger, quotas, quotas, time.Minute, false),
		limited: limited,
		waiting: map[string][]*waiter{},
	}
}

// knows reports whether the cache has a quota in the namespace.
func (c *charger) knows(namespace string) bool {
	items, _ := c.quotas.ByIndex(cache.NamespaceIndex, namespace) // every factory's informer has this index
	return len(items) > 0
}

// list returns a namespace's quotas as the server has them.
func (c *charger) list(ctx context.Context, namespace string) ([]corev1.ResourceQuota, error) {
	list, err := c.client.ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// cached returns a namespace's quotas in name order, with this server's own writes.
func (c *charger) cached(namespace string) []corev1.ResourceQuota {
	items, _ := c.quotas.ByIndex(cache.NamespaceIndex, namespace)
	quotas := make([]corev1.ResourceQuota, len(items))
	for i, item := range items {
		quotas[i] = *item.(*corev1.ResourceQuota).DeepCopy()
	}
	slices.SortFunc(quotas, func(a, b corev1.ResourceQuota) int { return strings.Compare(a.Name, b.Name) })
	return quotas
}

// charge returns nil once every quota that applies has recorded the request.
func (c *charger) charge(ctx context.Context, r *request) error {
	namespace := r.GetNamespace()
	if err := c.awaitCount(ctx, r); err != nil {
		return adapter.Unavailable(PluginName, err)
	}
	if r.IsDryRun() {
		_, err := r.check(c.cached(namespace), c.limited)
		return err
	}
	w := &waiter{request: r, abandoned: ctx.Done(), verdict: make(chan error, 1), paid: sets.New[types.UID]()}
	c.mu.Lock()
	queue, served := c.waiting[namespace]
	c.waiting[namespace] = append(queue, w)
	c.mu.Unlock()
	if !served {
		go c.serve(namespace)
	}
	select {
	case err := <-w.verdict:
		return err
	case <-ctx.Done():
		return adapter.Unavailable(PluginName, ctx.Err())
	}
}

// awaitCount makes a quota bind from its creation, not from when a controller first fills its status.
func (c *charger) awaitCount(ctx context.Context, r *request) (err error) {
	hostapi.Await(ctx, func() bool {
		err = r.uncounted(c.cached(r.GetNamespace()))
		return err == nil
	})
	return err
}

func (c *charger) serve(namespace string) {
	for {
		c.mu.Lock()
		batch := c.waiting[namespace]
		if len(batch) == 0 {
			delete(c.waiting, namespace)
			c.mu.Unlock()
			return
		}
		c.waiting[namespace] = nil
		c.mu.Unlock()
		c.decide(namespace, batch)
	}
}

// decide gives each waiter its verdict.
func (c *charger) decide(namespace string, batch []*waiter) {
	// The batch belongs to no one request, so it outlives any of them.
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	batch, err := c.attempt(ctx, c.cached(namespace), batch, c.limited)
	for apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		var quotas []corev1.ResourceQuota
		if quotas, err = c.list(ctx, namespace); err != nil {
			break
		}
		// Those that remain have already shown that quotas cover their limited resources.
		batch, err = c.attempt(ctx, quotas, batch, nil)
	}
	for _, w := range batch {
		w.verdict <- adapter.Unavailable(PluginName, fmt.Errorf("recording usage in namespace %q: %w", namespace, err))
	}
}

// attempt judges each waiter by the quotas that it has not paid yet, and writes those that change.
// It returns the waiters that a failed write leaves undecided. A refusal is final.
func (c *charger) attempt(ctx context.Context, quotas []corev1.ResourceQuota, batch []*waiter, limited limitedResources) ([]*waiter, error) {
	batch = slices.DeleteFunc(batch, func(w *waiter) bool {
		err := w.reserve(quotas, limited)
		if err != nil {
			w.verdict <- err
		}
		return err != nil
	})
	var err error
	for i := range quotas {
		q := &quotas[i]
		if !slices.ContainsFunc(batch, func(w *waiter) bool { return w.owed.Has(q.UID) }) {
			continue
		}
		if q, err = c.client.ResourceQuotas(q.Namespace).UpdateStatus(ctx, q, metav1.UpdateOptions{}); err != nil {
			break
		}
		c.quotas.Mutation(q)
		for _, w := range batch {
			if w.owed.Has(q.UID) {
				w.owed.Delete(q.UID)
				w.paid.Insert(q.UID)
			}
		}
	}
	return slices.DeleteFunc(batch, func(w *waiter) bool {
		if len(w.owed) == 0 {
			w.verdict <- nil
		}
		return len(w.owed) == 0
	}), err
}

// reserve adds the waiter's charge to those of the quotas that it has not paid, or refuses it.
func (w *waiter) reserve(quotas []corev1.ResourceQuota, limited limitedResources) error {
	select {
	case <-w.abandoned:
		return adapter.Unavailable(PluginName, context.Canceled)
	default:
	}
	unpaid := slices.DeleteFunc(slices.Clone(quotas), func(q corev1.ResourceQuota) bool { return w.paid.Has(q.UID) })
	charged, err := w.check(unpaid, limited)
	if err != nil {
		return err
	}
	w.owed = sets.New[types.UID]()
	for _, after := range charged {
		q := &quotas[slices.IndexFunc(quotas, func(q corev1.ResourceQuota) bool { return q.Name == after.Name })]
		if !quota.Equals(q.Status.Used, after.Status.Used) {
			q.Status.Used = after.Status.Used
			w.owed.Insert(q.UID)
		}
	}
	return nil
}
