package fairness

import (
	"context"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/flowcontrol"
	"k8s.io/apiserver/pkg/util/flowcontrol/fairqueuing"
	"k8s.io/apiserver/pkg/util/flowcontrol/request"

	"github.com/vestibule/vestibule/internal/gate/rules"
)

// creatorsPerServer makes one user's share half of the level that deploy/flowcontrol.yaml gives to updates.
const creatorsPerServer = 16

// BoundCreates gives a create that the host's FlowSchemas exempt the level that they give an update.
//
// A held create keeps its seat in the host, so it is exempt there. This server reads the same
// FlowSchemas, but needs no exemption: it gives the seat up before the create waits.
func BoundCreates(c *server.Config) {
	if c.FlowControl != nil {
		c.FlowControl = &hosted{c.FlowControl, newShares((c.MaxRequestsInFlight + c.MaxMutatingRequestsInFlight) / creatorsPerServer)}
	}
}

type hosted struct {
	flowcontrol.Interface
	shares *shares
}

func (h *hosted) Handle(ctx context.Context, digest flowcontrol.RequestDigest,
	note func(*flowcontrolv1.FlowSchema, *flowcontrolv1.PriorityLevelConfiguration, string),
	estimate func() request.WorkEstimate, queued fairqueuing.QueueNoteFn, execute func(),
) {
	if digest.RequestInfo.Verb != "create" || rules.IsAdministrator(digest.User) {
		h.Interface.Handle(ctx, digest, note, estimate, queued, execute)
		return
	}
	var isExempt bool
	h.Interface.Handle(ctx, digest, func(schema *flowcontrolv1.FlowSchema, level *flowcontrolv1.PriorityLevelConfiguration, flow string) {
		isExempt = level.Spec.Type == flowcontrolv1.PriorityLevelEnablementExempt
		note(schema, level, flow)
	}, estimate, queued, func() {
		if !isExempt {
			execute()
		}
	})
	if isExempt {
		update := *digest.RequestInfo
		update.Verb, digest.RequestInfo = "update", &update
		h.shares.run(ctx, digest.User.GetName(), 1, func() { h.Interface.Handle(ctx, digest, note, estimate, queued, execute) })
	}
}
