package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

const optIn = "?includeUninitialized=true"

// An editor creates an object that checks may guard, changes it again and again while others meddle, and begins anew.
type editor struct {
	*world
	server *server
	kind   *kind
}

func (e *editor) run(ctx context.Context, r *rand.Rand) {
	for ctx.Err() == nil {
		object := e.kind.object(fmt.Sprintf("edited-%x", r.Uint64()), nil)
		object.Spec, object.Metadata.Labels = e.kind.specWith(e.newValue()), map[string]string{}
		for _, c := range checks {
			if r.IntN(2) == 0 {
				object.Metadata.Labels[c.label()] = "true"
			}
		}
		code, live := e.server.owner.call(ctx, http.MethodPost, e.kind.path(), plainJSON, encode(object))
		if e.note(ctx, "checked creates", code, &live); code != http.StatusCreated {
			continue
		}
		for range 8 {
			if code, reply := e.edit(ctx, r, &live.Metadata); code == http.StatusOK {
				live = reply
			}
		}
		if r.IntN(4) > 0 {
			e.server.owner.call(ctx, http.MethodPatch, e.kind.path()+"/"+live.Metadata.Name+optIn, mergePatch, setValue(e.newValue()))
			(&creator{e.world, e.server, e.kind}).remove(ctx, live.Metadata.Name, live.Metadata.UID)
		}
	}
}

// edit sends one change of the value, of a check's label, or of both.
func (e *editor) edit(ctx context.Context, r *rand.Rand, live *meta) (code int, reply document) {
	path, patch := e.kind.path()+"/"+live.Name, setValue(e.newValue())
	if n := r.IntN(10); n < 6 {
		c, label, spec := checks[r.IntN(len(checks))], `"true"`, ""
		if c.matches(live) {
			label = "null"
		}
		if n == 0 {
			spec = fmt.Sprintf(`,"spec":{"replicas":%d}`, e.newValue())
		}
		patch = fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}%s}`, c.label(), label, spec)
	}

	var meddler sync.WaitGroup
	defer meddler.Wait()
	peer, meddling, delay := e.server.peer, r.IntN(12), upTo(r, 100*time.Millisecond)
	meddler.Go(func() {
		send := func(by *server, path string, patch []byte) {
			code, reply := by.call(ctx, http.MethodPatch, path, mergePatch, patch)
			e.note(ctx, "competing updates", code, &reply)
		}
		switch {
		case !pause(ctx, delay):
		case meddling < 3:
			send(peer.rival, path, setValue(e.newValue()))
		case meddling == 3:
			send(peer.rival, path, patch)
		case meddling == 4:
			send(peer.owner, path, setValue(e.newValue()))
		case meddling == 5:
			if code, _ := peer.rival.call(ctx, http.MethodDelete, path+"/admissionreview", plainJSON, nil); code == http.StatusOK {
				e.count("withdrawals")
			}
		}
	})

	unguarded := !scan.matches(live) && !approval.matches(live)
	if r.IntN(4) == 0 || unguarded && r.IntN(4) > 0 { // As a loop that applies a manifest does, it leaves the change staged, and sends it again to another server.
		code, reply = peer.owner.call(ctx, http.MethodPatch, path+optIn, mergePatch, patch)
		e.note(ctx, "updates", code, &reply)
		if unguarded { // Until a label is on, anyone may change the value that its check is reviewing.
			if _, swapped := peer.rival.call(ctx, http.MethodPatch, path+optIn, mergePatch, setValue(e.newValue())); swapped.Metadata.Labels[stagedLabel] != "" {
				e.count("values swapped while a label was staged")
			}
		}
		pause(ctx, 2*delay)
	}
	code, reply = e.server.owner.call(ctx, http.MethodPatch, path, mergePatch, patch)
	e.note(ctx, "updates", code, &reply)
	return code, reply
}

func (e *editor) note(ctx context.Context, what string, code int, reply *document) {
	outcome := causeIn(reply.Details)
	switch {
	case code == http.StatusOK || code == http.StatusCreated:
		outcome = fmt.Sprint(code)
		e.saw("replies to "+what, &reply.Metadata)
	case what != "checked creates" && (code == http.StatusConflict || code == http.StatusUnprocessableEntity):
		e.violate(kept, "one of the %s was answered %d, on which a forced apply deletes the object: %s", what, code, reply.Message)
	case outcome == "":
		if outcome = fmt.Sprint("otherwise: ", code); code == 0 {
			outcome = "by no reply"
		}
		pause(ctx, 200*time.Millisecond)
	}
	e.count(what + " answered " + outcome)
}

// newValue returns one that no object has had.
func (w *world) newValue() int32 { return w.values.Add(1) }

func setValue(value int32) []byte { return fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, value) }
