package record

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"

	"github.com/vestibule/vestibule/initialization"
	"github.com/vestibule/vestibule/internal/gate/rules"
)

// The keys of the audit annotations.
const (
	// AuditGated lists the initializers that a new object waits for.
	AuditGated = "initializers.vestibule.dev/gated"
	// AuditBypassed lists the configured initializers that a create left out, or says why all were.
	AuditBypassed = "initializers.vestibule.dev/bypassed"
	// AuditHeld marks a create whose reply waited for initializers.
	AuditHeld = "initializers.vestibule.dev/held"
	// AuditSkipped names the initializer that timed out under Ignore.
	AuditSkipped = "initializers.vestibule.dev/skipped"
	// AuditRevealed marks the write that made the object visible.
	AuditRevealed = "initializers.vestibule.dev/revealed"
	// AuditFailed holds the reason, on the write that failed the object and on the server's deletion of it.
	AuditFailed = "initializers.vestibule.dev/failed"
)

// Stored counts and audits a decision about an object that had the state old, once it is stored.
func Stored(ctx context.Context, resource schema.GroupResource, old *initialization.State, decision rules.Decision) {
	next := decision.After().State
	if next == old {
		return
	}
	for _, step := range next.Done[len(old.Done):] {
		outcome := finished
		if step.Skipped {
			outcome = skipped
			audit.AddAuditAnnotation(ctx, AuditSkipped, step.Name)
		}
		observeStep(resource, step.Name, outcome, step.Finished.Sub(step.Started).Seconds())
	}
	switch decision.(type) {
	case rules.Fail:
		audit.AddAuditAnnotation(ctx, AuditFailed, next.Result.Message)
	case rules.Reveal:
		audit.AddAuditAnnotation(ctx, AuditRevealed, "true")
		Ended(resource, Revealed)
	}
}
