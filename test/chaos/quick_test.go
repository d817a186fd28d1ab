package chaos

import (
	"context"
	"fmt"
	"time"
)

const (
	// One value in overrunsEvery makes a quick step take longer than the server waits for it.
	overrunsEvery = 5
	overrun       = 400 * time.Millisecond

	overruns = "quick calls that overran"
	cutOff   = "quick calls cut off by a kill"
)

// stamp is the quick initializer in testdata/checks.yaml.
var stamp = step{name: "stamp.example.com"}

func (k *kind) stamped() bool { return k.checked() && k.resource == "workloads" }

func stamped(request *reviewRequest) *review {
	answer := newAnswer(request.UID, true)
	answer.Response.PatchType = "JSONPatch"
	answer.Response.Patch = fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":{%q:%q}}]`, stamp.signatureKey(), request.Object.Metadata.UID)
	return answer
}

// ambush keeps the call for a new object from returning, if a kill waits for one.
func (w *world) ambush(ctx context.Context, request *reviewRequest) {
	if request.OldObject != nil || request.Object.Metadata.ResourceVersion != "" {
		return
	}
	select {
	case w.inQuickCall <- struct{}{}:
		<-ctx.Done()
		w.count(cutOff)
	default:
	}
}

// awaitQuickCall returns while a server is in one.
func (w *world) awaitQuickCall() {
	select {
	case <-w.inQuickCall:
	case <-time.After(patience):
		w.t.Fatal("no quick step is being called")
	}
}
