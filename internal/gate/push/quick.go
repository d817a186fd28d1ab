package push

import (
	"cmp"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/review"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// A Reviewer returns the review of a write that is not stored, with its objects in a version, and without a uid.
type Reviewer func(version string) (*admissionv1.AdmissionRequest, error)

// QuickChecks calls those of the needed checks that are quick, all at once, and fills in the verdicts that come in time.
// The nonce is that of the event which will open them. Calls that overrun go on, under this replica's lease.
func (p *Pusher) QuickChecks(ctx context.Context, resource schema.GroupVersionResource, needed []initialization.Check, nonce string, reviewer Reviewer) {
	if !slices.ContainsFunc(needed, func(c initialization.Check) bool { return c.Quick }) {
		return
	}
	brief, cancel := quickly(ctx)
	defer cancel()
	calls := make([]*early, len(needed))
	for i, c := range needed {
		if !c.Quick {
			continue
		}
		answer, version, err := p.answerer(resource.GroupResource(), rules.Turn{Step: c.Step, IsCheck: true})
		if err != nil {
			continue // It is stored, and its message then says what is wrong.
		}
		if request, err := reviewer(cmp.Or(version, resource.Version)); err == nil {
			own := *request
			own.UID = rules.CheckUID(nonce, i)
			calls[i] = p.begin(c.Step, answer, &own)
		}
	}

	rejected := false
	for i, call := range calls {
		switch {
		case call == nil:
		case rejected:
			call.cancel()
		case !call.within(brief):
			p.keep(rules.CheckUID(nonce, i), call)
			p.endWith(ctx, rules.CheckUID(nonce, i))
			needed[i].Caller = rules.NewLease(p.Replica, p.reviews.Tracker.Clock.Now())
		case call.err == nil && len(call.response.Patch) == 0:
			rejected = !call.response.Allowed
			rules.AnswerQuickly(&needed[i], call.response.Allowed, review.ResultOf(call.response).Message, p.reviews.Tracker.Clock.Now())
		}
	}
}

// A Run is what came of calling initializers in order, before any of their answers was stored.
type Run struct {
	// Passed has the answers of the steps that finished, and Object what those made.
	Passed []*admissionv1.AdmissionResponse
	Object runtime.RawExtension
	// Rejection is the next step's, if it gave one.
	Rejection *metav1.Status
	// Kept is the uid of the next step's call, if that is left for its turn.
	Kept types.UID
}

// QuickInitializers calls the quick steps at the head of a new object's list.
func (p *Pusher) QuickInitializers(ctx context.Context, resource schema.GroupVersionResource, s *initialization.State, reviewer Reviewer) Run {
	_, version, err := p.answerer(resource.GroupResource(), rules.Turn{Step: s.Pending[0]})
	if err != nil {
		return Run{}
	}
	request, err := reviewer(cmp.Or(version, resource.Version))
	if err != nil {
		return Run{}
	}
	brief, cancel := quickly(ctx)
	defer cancel()
	run := p.inOrder(brief, s, 0, *request, func(step initialization.Step) bool { return step.Quick })
	if run.Kept != "" {
		p.endWith(ctx, run.Kept)
	}
	return run
}

// following calls the webhooks that come after the head, which has passed the request, so that they can share its write.
func (p *Pusher) following(ctx context.Context, s *initialization.State, request admissionv1.AdmissionRequest, head *admissionv1.AdmissionResponse) Run {
	if len(s.Pending) < 2 || s.Pending[1].Webhook == "" || !head.Allowed || s.Deadline.Sub(p.reviews.Tracker.Clock.Now()) < 4*QuickTime {
		return Run{}
	}
	var err error
	if request.Object, err = patched(request.Object, head); err != nil {
		return Run{}
	}
	ctx, cancel := context.WithTimeout(ctx, QuickTime)
	defer cancel()
	return p.inOrder(ctx, s, 1, request, func(step initialization.Step) bool { return step.Webhook != "" })
}

// inOrder calls the pending steps from an index on, each with what the one before has made. It stops at
// one that is not wanted, takes another version, fails or overruns. Whatever is left has its ordinary turn.
func (p *Pusher) inOrder(ctx context.Context, s *initialization.State, from int, request admissionv1.AdmissionRequest, wanted func(initialization.Step) bool) Run {
	run := Run{Object: request.Object}
	for i := from; i < len(s.Pending) && wanted(s.Pending[i]); i++ {
		step := s.Pending[i]
		answer, version, err := p.answerer(schema.GroupVersionResource(request.Resource).GroupResource(), rules.Turn{Step: step})
		if err != nil || cmp.Or(version, s.Version) != request.Resource.Version {
			break
		}
		own := request
		own.UID, own.Object = rules.TurnUID(s, i), run.Object
		call := p.begin(step, answer, &own)
		if call == nil {
			break
		}
		returned := call.within(ctx)
		if returned && call.err == nil && !call.response.Allowed {
			run.Rejection = new(review.ResultOf(call.response))
		}
		if !returned || run.Rejection != nil {
			if step.Webhook == "" { // The engine makes a call of its own in its turn.
				call.cancel()
			} else {
				run.Kept = own.UID
				p.keep(own.UID, call)
			}
			break
		}
		if call.err != nil {
			break
		}
		edited := own.Object // A compiled-in step has replaced it.
		if step.Webhook != "" {
			edited, err = patched(run.Object, call.response)
		}
		if err != nil {
			break
		}
		run.Passed, run.Object = append(run.Passed, call.response), edited
	}
	return run
}

func patched(object runtime.RawExtension, response *admissionv1.AdmissionResponse) (runtime.RawExtension, error) {
	if len(response.Patch) == 0 {
		return object, nil
	}
	document, err := object.MarshalJSON()
	if err == nil {
		document, err = review.Patched(document, response)
	}
	return runtime.RawExtension{Raw: document}, err
}
