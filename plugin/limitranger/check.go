package limitranger

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vestibule/vestibule/internal/workload"
	"github.com/vestibule/vestibule/plugin/internal/adapter"
)

const (
	requests = "requests"
	limits   = "limits"
)

// breach is a broken bound. Side is requests or limits.
type breach struct{ side, detail string }

func (p *policy) check(view workload.View) (violations adapter.Violations) {
	report := func(b *bound, breaches []breach, at func(side string) *field.Path, subject string) {
		for _, breach := range breaches {
			violations.Add(at(breach.side), "LimitRange %q, for %s: %s", b.origin, subject, breach.detail)
		}
	}
	for c := range view.Containers() {
		for i := 0; i < len(p.container) && !c.Ephemeral(); i++ {
			b := &p.container[i]
			if breaches := b.judge(usageOf(&c.Resources, b.resource)); breaches != nil {
				report(b, breaches, b.under(c.Path(view.PodPath)), fmt.Sprintf("container %q", c.Name))
			}
		}
	}
	for i := 0; i < len(p.pod) && view.Pod != nil; i++ {
		b := &p.pod[i]
		report(b, b.judge(totalOf(view.Pod, b.resource)), func(string) *field.Path { return view.PodPath }, "the pod as a whole")
	}
	for _, claim := range view.Claims {
		for i := range p.claim {
			b := &p.claim[i]
			if breaches := b.judge(usage{request: amountOf(claim.Spec.Resources.Requests, b.resource)}); breaches != nil {
				report(b, breaches, b.under(claim.SpecPath), fmt.Sprintf("claim %q", claim.Name))
			}
		}
	}
	return violations
}

func (b *bound) under(owner *field.Path) func(side string) *field.Path {
	return func(side string) *field.Path { return owner.Child("resources", side).Key(string(b.resource)) }
}

func (b *bound) judge(u usage) (breaches []breach) {
	add := func(side, format string, args ...any) {
		breaches = append(breaches, breach{side, fmt.Sprintf(format, args...)})
	}
	if b.fault != "" {
		add(limits, "the range is malformed: for %s, %s", b.resource, b.fault)
	}
	// A claim has only a request.
	isClaim := b.kind == corev1.LimitTypePersistentVolumeClaim
	if b.min.set {
		if !u.request.set || u.request.milli < b.min.milli {
			add(requests, "the %s request must be at least %s, but is %s", b.resource, b.min, u.request)
		}
		if u.limit.set && u.limit.milli < b.min.milli {
			add(limits, "the %s limit must be at least %s, but is %s", b.resource, b.min, u.limit)
		}
	}
	if b.max.set {
		if isClaim && !u.request.set || u.request.milli > b.max.milli {
			add(requests, "the %s request must be at most %s, but is %s", b.resource, b.max, u.request)
		}
		if !isClaim && !u.limit.set || u.limit.milli > b.max.milli {
			add(limits, "the %s limit must be at most %s, but is %s", b.resource, b.max, u.limit)
		}
	}
	if b.ratio.set && !isClaim && (u.request.milli <= 0 || u.limit.milli <= 0 || u.limit.milli*1000 > u.request.milli*b.ratio.milli) {
		add(limits, "the %s limit must be at most %g times the request, and neither may be zero, but the limit is %s and the request is %s",
			b.resource, b.ratio.milli/1000, u.limit, u.request)
	}
	return breaches
}
