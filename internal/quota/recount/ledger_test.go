package recount

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"
)

func TestARecountKeepsRecentCharges(t *testing.T) {
	type seen struct {
		ago  time.Duration
		used int64
	}
	const old, fresh = 10 * Grace, Grace / 2
	pods := func(n int64) corev1.ResourceList {
		return corev1.ResourceList{"pods": *resource.NewQuantity(n, resource.DecimalSI)}
	}
	for _, tc := range []struct {
		name          string
		history       []seen
		counted, want int64
	}{
		{"a delete is released", []seen{{old, 3}}, 2, 2},
		{"a charge whose object is not stored yet stays", []seen{{old, 3}, {fresh, 4}}, 3, 4},
		{"a charge for a failed create goes", []seen{{old, 3}, {Grace, 4}}, 3, 3},
		{"a delete is released beside a recent charge", []seen{{old, 3}, {fresh, 4}}, 1, 2},
		{"a stored object is not charged twice", []seen{{old, 3}, {fresh, 4}}, 4, 4},
		{"another replica's release hides no charge", []seen{{old, 3}, {fresh, 4}, {fresh, 2}}, 1, 2},
		{"after a restart every charge may be recent", []seen{{fresh, 4}}, 0, 4},
		{"what was never charged is added", []seen{{old, 1}}, 5, 5},
	} {
		t.Run(tc.name, func(t *testing.T) {
			l, now := ledger{namespaces: map[string]map[string]account{}}, time.Now()
			for _, s := range tc.history {
				l.observe(&corev1.ResourceQuota{Status: corev1.ResourceQuotaStatus{Used: pods(s.used)}}, now.Add(-s.ago))
			}
			q, recent := l.get(cache.ObjectName{}, now)
			if used := settle(q.Status.Used, pods(tc.counted), recent); used.Pods().Value() != tc.want {
				t.Errorf("used = %v, want %d", used.Pods(), tc.want)
			}
		})
	}
}
