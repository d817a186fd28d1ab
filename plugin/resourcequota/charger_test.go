package resourcequota

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	upstream "k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/vestibule/vestibule/plugin/internal/plugintest"
)

// Quota a, for config maps, is full. Quota b, for secrets, has room. A config map and a secret
// share a batch, and the write that charges b for the secret meets a conflict.
type conflictingQuotas struct {
	quotas []corev1.ResourceQuota
	// opened holds up the first write, so that a batch can gather behind it.
	opened chan struct{}
	writes int
}

func newConflictingQuotas(t *testing.T) *conflictingQuotas {
	return &conflictingQuotas{opened: make(chan struct{}), quotas: []corev1.ResourceQuota{
		*newQuota(t, "a", "count/configmaps: 1", "count/configmaps: 1"),
		*newQuota(t, "b", "count/secrets: 9", "count/secrets: 0"),
	}}
}

func (c *conflictingQuotas) GetQuotas(string) ([]corev1.ResourceQuota, error) { return c.quotas, nil }

func (c *conflictingQuotas) UpdateQuotaStatus(*corev1.ResourceQuota) error {
	<-c.opened
	if c.writes++; c.writes == 2 {
		return apierrors.NewConflict(corev1.Resource("resourcequotas"), "b", errors.New("it has changed"))
	}
	return nil
}

// race returns the verdict on the config map. It must run in a synctest bubble.
func (c *conflictingQuotas) race(t *testing.T, validate func(admission.Attributes) error) (verdict error) {
	synctest.Wait() // A fake client is locked during a write, so a watch must begin before one is held up.
	var requests sync.WaitGroup
	for _, resource := range []string{"secrets", "secrets", "configmaps"} {
		requests.Go(func() {
			err := validate(admission.NewAttributesRecord(&corev1.Secret{}, nil, schema.GroupVersionKind{}, "team", "x",
				corev1.SchemeGroupVersion.WithResource(resource), "", admission.Create, nil, false, nil))
			if resource == "configmaps" {
				verdict = err
			} else if err != nil {
				t.Errorf("a secret was refused: %v", err)
			}
		})
		synctest.Wait()
	}
	close(c.opened)
	requests.Wait()
	return verdict
}

func TestAConflictOnOneQuotaLiftsNoOthersRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConflictingQuotas(t)
		client := fake.NewClientset(&c.quotas[0], &c.quotas[1])
		client.PrependReactor("update", "resourcequotas", func(clienttesting.Action) (bool, runtime.Object, error) {
			err := c.UpdateQuotaStatus(nil)
			return err != nil, nil, err
		})
		plugin, err := plugintest.Fixture{Client: client, Initializers: admission.PluginInitializers{withoutHost{}}}.Plugin(t, Register)
		if err != nil {
			t.Fatal(err)
		}
		plugintest.WantStatus(t, c.race(t, func(a admission.Attributes) error {
			return plugin.(admission.ValidationInterface).Validate(t.Context(), a, plugintest.Objects)
		}), 403, "exceeded quota: a")
		wantUsed(t, client, "a", "count/configmaps: 1")
		wantUsed(t, client, "b", "count/secrets: 2")
	})
}

// This is why the charger exists: kubernetes/kubernetes#141904.
func TestUpstreamLiftsTheRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConflictingQuotas(t)
		evaluator := upstream.NewQuotaEvaluator(c, nil, generic.NewRegistry(nil), nil, nil, 1, t.Context().Done())
		if err := c.race(t, evaluator.Evaluate); err != nil {
			t.Errorf("upstream now keeps the refusal, so see whether its batching can replace the charger: %v", err)
		}
	})
}
