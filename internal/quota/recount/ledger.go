package recount

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/tools/cache"
)

// Grace is how long a charge is kept without an object to show for it. Admission charges a quota
// first, and the object is stored afterwards, perhaps by another replica.
const Grace = 3 * time.Second

// ledger holds each quota as last seen, with the recent rises in its usage. The two change
// together, so a write conditional on that version of the quota has missed no charge.
type ledger struct {
	mu         sync.Mutex
	namespaces map[string]map[string]account
}

type account struct {
	quota   *corev1.ResourceQuota
	charges []charge
}

type charge struct {
	seen   time.Time
	amount corev1.ResourceList
}

// observe records a version of a quota. All the usage of one that is new to us may be recent.
func (l *ledger) observe(q *corev1.ResourceQuota, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.namespaces[q.Namespace] == nil {
		l.namespaces[q.Namespace] = map[string]account{}
	}
	a, rise := l.namespaces[q.Namespace][q.Name], q.Status.Used
	if a.quota != nil && a.quota.UID == q.UID {
		rise = quota.SubtractWithNonNegativeResult(rise, a.quota.Status.Used)
	}
	a.quota = q
	a.charges = slices.DeleteFunc(a.charges, func(c charge) bool { return now.Sub(c.seen) >= Grace })
	if rise = quota.RemoveZeros(rise); len(rise) > 0 {
		a.charges = append(a.charges, charge{now, rise})
	}
	l.namespaces[q.Namespace][q.Name] = a
}

func (l *ledger) forget(name cache.ObjectName) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.namespaces[name.Namespace], name.Name)
	if len(l.namespaces[name.Namespace]) == 0 {
		delete(l.namespaces, name.Namespace)
	}
}

// get returns a quota, or nil, and the sum of its charges that are still within Grace.
func (l *ledger) get(name cache.ObjectName, now time.Time) (q *corev1.ResourceQuota, recent corev1.ResourceList) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.namespaces[name.Namespace][name.Name]
	for _, c := range a.charges {
		if now.Sub(c.seen) < Grace {
			recent = quota.Add(recent, c.amount)
		}
	}
	return a.quota, recent
}

func (l *ledger) names(namespace string) []cache.ObjectName {
	l.mu.Lock()
	defer l.mu.Unlock()
	var names []cache.ObjectName
	for name := range l.namespaces[namespace] {
		names = append(names, cache.NewObjectName(namespace, name))
	}
	return names
}

// settle returns the usage to record, given what is recorded, what was counted and what was charged
// recently. It is never below the count, and releases nothing that a recent charge may account for.
func settle(recorded, counted, recent corev1.ResourceList) corev1.ResourceList {
	used := quota.Add(recorded, nil)
	ceilings := quota.Add(counted, recent)
	for key, floor := range counted {
		if was, ok := recorded[key]; !ok || was.Cmp(floor) < 0 {
			used[key] = floor
		} else if was.Cmp(ceilings[key]) > 0 {
			used[key] = ceilings[key]
		}
	}
	return used
}
