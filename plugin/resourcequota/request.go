package resourcequota

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	upstream "k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/apiserver/pkg/quota/v1/generic"

	"github.com/vestibule/vestibule/internal/quota/usage"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
	"github.com/vestibule/vestibule/plugin/internal/typed"
)

// request is a write whose objects have been replaced by their costs.
type request struct {
	admission.Attributes
	meter     usage.Meter
	cost, old usage.Cost
}

// measured stands for an object in upstream's check.
type measured struct {
	metav1.PartialObjectMetadata
	usage.Cost
}

func (r *request) GetObject() runtime.Object { return &measured{Cost: r.cost} }

func (r *request) GetOldObject() runtime.Object {
	old := &measured{Cost: r.old}
	old.ResourceVersion = "1" // without one, upstream charges an update in full
	return old
}

// measure returns nil for a request that no quota can object to.
func (p *plugin) measure(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) (*request, error) {
	r := &request{Attributes: a, meter: p.meter}
	var err, oldErr error
	if a.GetSubresource() == "scale" {
		err = p.measureScale(ctx, r, o)
	} else {
		r.cost, err = p.meter.Measure(a.GetResource(), a.GetObject())
		if a.GetOperation() == admission.Update {
			r.old, oldErr = p.meter.Measure(a.GetResource(), a.GetOldObject())
		}
	}
	// An object that was stored malformed can still lose its finalizers.
	if err != nil && (oldErr == nil || oldErr.Error() != err.Error()) {
		return nil, err
	}
	if !r.cost.Exceeds(r.old) {
		return nil, nil
	}
	return r, nil
}

// measureScale reads the object that is being scaled, since admission sees only the replica counts.
func (p *plugin) measureScale(ctx context.Context, r *request, o admission.ObjectInterfaces) error {
	to, err := typed.Read[autoscalingv1.Scale](r.Attributes.GetObject(), o)
	if err != nil {
		return err
	}
	from, err := typed.Read[autoscalingv1.Scale](r.Attributes.GetOldObject(), o)
	if err != nil || to.Spec.Replicas <= from.Spec.Replicas {
		return err
	}
	obj, err := p.objects.Resource(r.GetResource()).Namespace(r.GetNamespace()).Get(ctx, r.GetName(), metav1.GetOptions{})
	if err != nil {
		return adapter.Unavailable(PluginName, fmt.Errorf("reading the object to be scaled: %w", err))
	}
	view, err := p.meter.Workloads.Read(r.GetResource(), obj)
	if err != nil {
		return err
	}
	view.Replicas = from.Spec.Replicas
	r.old = p.meter.MeasureView(r.GetResource(), view)
	view.Replicas = to.Spec.Replicas
	r.cost = p.meter.MeasureView(r.GetResource(), view)
	return nil
}

// check returns the quotas as they would be with the request charged to them, or a 403.
func (r *request) check(quotas []corev1.ResourceQuota, limited limitedResources) ([]corev1.ResourceQuota, error) {
	if err := r.uncountable(quotas); err != nil {
		return nil, adapter.Forbid(r, PluginName, err)
	}
	charged, err := upstream.CheckRequest(quotas, r, evaluator{charges: r.charges}, limited)
	if err != nil && !apierrors.IsForbidden(err) {
		err = admission.NewForbidden(r, err)
	}
	return charged, err
}

func (r *request) charges(key corev1.ResourceName) bool { return r.meter.Charges(r.GetResource(), key) }

// uncountable returns an error if a create falls under a count that the host keeps at zero.
func (r *request) uncountable(quotas []corev1.ResourceQuota) error {
	resource := r.GetResource().GroupResource()
	if r.GetOperation() != admission.Create || r.meter.CountsInScopes(resource) {
		return nil
	}
	key := generic.ObjectCountQuotaResourceNameFor(resource)
	for _, q := range quotas {
		scoped := len(q.Spec.Scopes) > 0 || q.Spec.ScopeSelector != nil && len(q.Spec.ScopeSelector.MatchExpressions) > 0
		if _, limited := q.Spec.Hard[key]; limited && scoped && r.cost.InScopes(q.Spec) {
			return fmt.Errorf("quota %q cannot limit %s within a scope, since the cluster resets that count to zero: "+
				"limit %s/pods there, or move the count to a quota without scopes", q.Name, key, resource)
		}
	}
	return nil
}

// uncounted returns an error if a quota limits the request by a key that it has no usage for yet.
func (r *request) uncounted(quotas []corev1.ResourceQuota) error {
	for _, q := range quotas {
		for key := range q.Spec.Hard {
			_, enforced := q.Status.Hard[key]
			if _, counted := q.Status.Used[key]; (!enforced || !counted) && r.charges(key) && r.cost.InScopes(q.Spec) {
				return fmt.Errorf("quota %q has no usage for %s yet; if this lasts, check that a quota controller is running", q.Name, key)
			}
		}
	}
	return nil
}

// evaluator answers upstream's check from a measured object. The check never calls the methods
// of the embedded interface that are not written here.
type evaluator struct {
	quota.Evaluator
	charges func(corev1.ResourceName) bool
}

func (evaluator) Handles(admission.Attributes) bool { return true }

func (evaluator) Usage(item runtime.Object) (corev1.ResourceList, error) {
	return item.(*measured).Usage, nil
}

func (e evaluator) MatchingResources(keys []corev1.ResourceName) []corev1.ResourceName {
	matching := slices.DeleteFunc(slices.Clone(keys), func(key corev1.ResourceName) bool { return !e.charges(key) })
	slices.Sort(matching)
	return matching
}

func (e evaluator) Matches(q *corev1.ResourceQuota, item runtime.Object) (bool, error) {
	return len(e.MatchingResources(quota.ResourceNames(q.Status.Hard))) > 0 && item.(*measured).InScopes(q.Spec), nil
}

func (evaluator) Constraints(required []corev1.ResourceName, item runtime.Object) error {
	var faults []string
	for _, key := range required {
		if containers := item.(*measured).Unstated[key]; len(containers) > 0 {
			faults = append(faults, fmt.Sprintf("must specify %s for %s", key, strings.Join(containers, ", ")))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

type scope = corev1.ScopedResourceSelectorRequirement

func (evaluator) MatchingScopes(item runtime.Object, scopes []scope) ([]scope, error) {
	return slices.DeleteFunc(slices.Clone(scopes), func(s scope) bool { return !item.(*measured).Meets(s) }), nil
}

func (evaluator) UncoveredQuotaScopes(limited, covered []scope) ([]scope, error) {
	return slices.DeleteFunc(slices.Clone(limited), func(l scope) bool {
		return slices.ContainsFunc(covered, func(c scope) bool { return c.ScopeName == l.ScopeName })
	}), nil
}
